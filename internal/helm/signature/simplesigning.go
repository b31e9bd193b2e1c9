package signature

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	protobundle "github.com/sigstore/protobuf-specs/gen/pb-go/bundle/v1"
	common "github.com/sigstore/protobuf-specs/gen/pb-go/common/v1"
	rekor "github.com/sigstore/protobuf-specs/gen/pb-go/rekor/v1"
	"github.com/sigstore/sigstore-go/pkg/bundle"
)

// A layer of this type names the digest that it signs, and has the signature of itself in its annotations.
const simpleSigningMediaType = "application/vnd.dev.cosign.simplesigning.v1+json"

// fromSimpleSigning returns a signature of cosign 2 as a bundle whose artifact is the layer.
func fromSimpleSigning(subject digest.Digest, layer ocispec.Descriptor, text []byte, byKey bool) (*bundle.Bundle, error) {
	var payload struct {
		Critical struct {
			Image struct {
				Digest digest.Digest `json:"docker-manifest-digest"`
			}
		}
	}
	if json.Unmarshal(text, &payload) != nil || payload.Critical.Image.Digest != subject {
		return nil, errors.New("its signature is of something else")
	}
	sum, _ := hex.DecodeString(layer.Digest.Encoded()) // A digest is hexadecimal.
	signature, err := base64.StdEncoding.DecodeString(layer.Annotations["dev.cosignproject.cosign/signature"])
	material := &protobundle.VerificationMaterial{Content: &protobundle.VerificationMaterial_PublicKey{PublicKey: &common.PublicKeyIdentifier{}}}
	if err == nil && !byKey {
		material, err = keylessMaterial(layer.Annotations)
	}
	if err != nil {
		return nil, err
	}
	return bundle.NewBundle(&protobundle.Bundle{
		MediaType: bundleMediaType + "+json;version=0.1", VerificationMaterial: material,
		Content: &protobundle.Bundle_MessageSignature{MessageSignature: &common.MessageSignature{
			MessageDigest: &common.HashOutput{Algorithm: common.HashAlgorithm_SHA2_256, Digest: sum}, Signature: signature,
		}},
	})
}

func keylessMaterial(annotations map[string]string) (*protobundle.VerificationMaterial, error) {
	var logged struct {
		SignedEntryTimestamp []byte
		Payload              struct {
			Body                     []byte
			IntegratedTime, LogIndex int64
			LogID                    string
		}
	}
	certificate, _ := pem.Decode([]byte(annotations["dev.sigstore.cosign/certificate"]))
	if certificate == nil || json.Unmarshal([]byte(annotations["dev.sigstore.cosign/bundle"]), &logged) != nil {
		return nil, errors.New("its signature has no certificate, or no entry of a transparency log")
	}
	logID, err := hex.DecodeString(logged.Payload.LogID)
	return &protobundle.VerificationMaterial{
		Content: &protobundle.VerificationMaterial_X509CertificateChain{X509CertificateChain: &common.X509CertificateChain{
			Certificates: []*common.X509Certificate{{RawBytes: certificate.Bytes}},
		}},
		TlogEntries: []*rekor.TransparencyLogEntry{{
			LogIndex: logged.Payload.LogIndex, LogId: &common.LogId{KeyId: logID}, IntegratedTime: logged.Payload.IntegratedTime,
			KindVersion: &rekor.KindVersion{Kind: "hashedrekord", Version: "0.0.1"}, CanonicalizedBody: logged.Payload.Body,
			InclusionPromise: &rekor.InclusionPromise{SignedEntryTimestamp: logged.SignedEntryTimestamp},
		}},
	}, err
}
