// Package yamlfile reads YAML and JSON files. Every error is a problem.Problem that names the file and, if it can, the line.
//
// Text (text.go) turns bytes into text, Parse (parse.go) turns text into Documents, and a Document's methods (decode.go)
// turn it into Go values or Kubernetes objects. The package accepts byte order marks, CRLF, anchors, merge keys, empty
// documents and Lists. It refuses invalid bytes, duplicate keys, and input past the limits in docs/reference/files.md.
package yamlfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"slipway.dev/slipway/internal/base/problem"
)

// MaxSize is the size of the largest input file.
const MaxSize = 8 << 20

// ReadFile reads a file. It refuses one that is larger than MaxSize without reading all of it.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = f.Close() }()
	return ReadAll(path, f)
}

// ReadAll is ReadFile for a stream.
func ReadAll(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	return data, checkSize(name, data)
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return problem.At(name, 0, "cannot be read: %v", err)
}

func checkSize(name string, data []byte) error {
	if len(data) > MaxSize {
		return problem.At(name, 0, "the file is larger than the limit of 8 MiB; split it")
	}
	return nil
}

// lineEnds converts line ends to LF. It drops a byte order mark after one, which is left there when files are concatenated.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")

// Text returns a file's content with LF line ends and no byte order mark. The file must be UTF-8, or UTF-16 with a mark.
func Text(name string, data []byte) (string, error) {
	if err := checkSize(name, data); err != nil {
		return "", err
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", unreadable(name, err)
	}
	text := lineEnds.Replace(string(decoded))
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", problem.At(name, lineAt(text, i), "this is not a text file, or is UTF-16 with no byte order mark; save it as UTF-8")
	}
	// IndexRune finds both invalid UTF-8 and U+FFFD, which the decoder writes for invalid UTF-16.
	if i := strings.IndexRune(text, utf8.RuneError); i >= 0 && !utf8.Valid(data) {
		return "", problem.At(name, lineAt(text, i), "this line is not valid UTF-8 or UTF-16; save the file as UTF-8")
	}
	return text, nil
}

// EndLine adds a final newline if there is none, as kubectl does. Otherwise the value of a block scalar at the end of a
// file would depend on the editor that saved it.
func EndLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }
