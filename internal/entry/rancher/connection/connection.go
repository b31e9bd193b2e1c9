// Package connection is the protocol between the driver, in Rancher's jail, and the server.
//
// Rancher can give a driver a credential only in an environment variable, which it also copies to other programs. So the
// driver has none. It makes a random key for each cluster, which Rancher stores in the Secret that will hold that cluster's
// token. The server reads the key there, and encrypts its reply with it. Whoever can read the key can read the token anyway.
package connection

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const (
	// DefaultURL is the server's Service, as the Helm chart makes it.
	DefaultURL = "http://slipway-rancher.slipway-system.svc:8082"
	// ConnectPath is followed by a cluster's ID.
	ConnectPath = "/v1/connect/"
	// RemovePath is followed by the ID too.
	RemovePath = "/v1/remove/"
	// MaxSize bounds a message. It leaves room in the Secret in which Rancher stores a reply.
	MaxSize = 512 << 10
)

// Reply says how to reach a cluster or, if Token is empty, why that is not known.
type Reply struct {
	Endpoint string `json:"endpoint,omitempty"`
	// CA is PEM in base64, as Rancher takes it.
	CA    string `json:"ca,omitempty"`
	Token string `json:"token,omitempty"`
	// Namespace and Name name the record.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	Version   string `json:"version,omitempty"`
	Workers   int64  `json:"workers,omitempty"`

	Waiting string `json:"waiting,omitempty"`
	// Deleted says that the cluster is being deleted in Rancher.
	Deleted bool `json:"deleted,omitempty"`
}

// Client makes the driver's requests.
type Client struct{ URL string }

// Connect asks how to reach a cluster.
func (c Client) Connect(ctx context.Context, m Metadata) (Reply, error) {
	aead, err := m.aead()
	if err != nil {
		return Reply{}, err
	}
	request := aead.Seal(nil, nil, nil, []byte(m.ClusterID))
	_, sealed, err := c.post(ctx, ConnectPath+url.PathEscape(m.ClusterID), request)
	if err != nil {
		return Reply{}, err
	}
	plain, err := aead.Open(nil, nil, sealed, request)
	if err != nil {
		return Reply{}, fmt.Errorf("the reply from %s is not the Slipway server's: %w", c.URL, err)
	}
	var reply Reply
	err = json.Unmarshal(plain, &reply)
	return reply, err
}

// Remove has the server delete a cluster's record, and reports whether nothing is left to wait for. It needs no key, because
// the server acts only on a cluster that is being deleted in Rancher.
func (c Client) Remove(ctx context.Context, clusterID string) (done bool, err error) {
	status, _, err := c.post(ctx, RemovePath+url.PathEscape(clusterID), nil)
	return status == http.StatusNoContent, err
}

func (c Client) post(ctx context.Context, path string, body []byte) (status int, reply []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, fmt.Errorf(`the Slipway server does not answer, and "slipway rancher check" says why: %w`, err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err = io.ReadAll(io.LimitReader(response.Body, MaxSize))
	if response.StatusCode >= http.StatusMultipleChoices {
		return 0, nil, fmt.Errorf("the Slipway server answered %s: %.500s", response.Status, strings.TrimSpace(string(reply)))
	}
	return response.StatusCode, reply, err
}

// Verify checks that a request to connect was made with the metadata's key.
func (m Metadata) Verify(request []byte) error {
	aead, err := m.aead()
	if err == nil {
		_, err = aead.Open(nil, nil, request, []byte(m.ClusterID))
	}
	return err
}

// Seal encrypts a reply, so that it is valid for one request only.
func (m Metadata) Seal(request []byte, reply Reply) ([]byte, error) {
	aead, err := m.aead()
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(reply)
	if len(plain)+aead.Overhead() > MaxSize {
		return nil, fmt.Errorf("the token and the CA take more than %d KiB", MaxSize>>10)
	}
	return aead.Seal(nil, nil, plain, request), err
}

func (m Metadata) aead() (cipher.AEAD, error) {
	if len(m.Key) != keySize {
		return nil, errors.New("the driver has made no key for this cluster yet; save the cluster in Rancher")
	}
	block, err := aes.NewCipher(m.Key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
