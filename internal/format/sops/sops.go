// Package sops recognizes what SOPS has encrypted. Slipway never decrypts.
package sops

import (
	"encoding/base64"
	"regexp"
	"slices"
)

// encryptedValue is how SOPS writes each value, and the checksum of each file, in all of its formats.
var encryptedValue = regexp.MustCompile(`ENC\[AES256_GCM,data:[A-Za-z0-9+/=]*,iv:`)

// InText reports whether a text holds an encrypted value.
func InText(text []byte) bool { return encryptedValue.Match(text) }

// InValue reports whether a decoded document holds an encrypted value. It also looks inside base64, which is how a Secret
// holds an encrypted file.
func InValue(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			if InValue(field) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, InValue)
	case string:
		decoded, _ := base64.StdEncoding.DecodeString(value) // Most strings are not base64.
		return InText([]byte(value)) || InText(decoded)
	}
	return false
}
