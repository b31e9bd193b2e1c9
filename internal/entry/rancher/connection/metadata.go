package connection

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/rancher/kontainer-engine/types"
)

const (
	// MetadataKey is the driver's one entry in Rancher's metadata. It must not be an option's name, because Rancher
	// copies entries over options, nor "state", which Rancher unpacks.
	MetadataKey = "slipwayMetadata"

	format  = 1
	keySize = 32
)

// Metadata is what Rancher keeps for the driver, in a Secret that only Rancher writes.
type Metadata struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`
	// Namespace and Name name the record, once the driver has learnt of it.
	Namespace   string `json:"namespace,omitempty"`
	Name        string `json:"name,omitempty"`
	WaitSeconds int64  `json:"waitSeconds,omitempty"`
	// Key encrypts the messages between the driver and the server.
	Key []byte `json:"key,omitempty"`
}

// ReadMetadata finds the driver's entry among Rancher's. It returns the zero value if there is none, and with an error.
func ReadMetadata(entries map[string]string) (Metadata, error) {
	const what = "the state that Rancher keeps for this cluster"
	text, ok := entries[MetadataKey]
	if !ok {
		return Metadata{}, nil
	}
	var m Metadata
	switch err := json.Unmarshal([]byte(text), &m); {
	case m.Format > format:
		return Metadata{}, fmt.Errorf("%s has format %d, and this driver reads up to %d; install the newer Slipway that wrote it", what, m.Format, format)
	case err != nil:
		return Metadata{}, fmt.Errorf("%s is damaged; save the cluster again: %w", what, err)
	}
	return m, nil
}

// WithKey returns m with a random key, unless it has one.
func (m Metadata) WithKey() Metadata {
	if len(m.Key) != keySize {
		m.Key = make([]byte, keySize)
		_, _ = rand.Read(m.Key) // It never fails.
	}
	return m
}

// AddedTo returns a copy of info that holds m. Each reply replaces all that Rancher has stored, so the rest is kept.
func (m Metadata) AddedTo(info *types.ClusterInfo) *types.ClusterInfo {
	reply := types.ClusterInfo{}
	if info != nil {
		reply = *info
	}
	m.Format = format
	text, _ := json.Marshal(m)
	reply.Metadata = map[string]string{}
	maps.Copy(reply.Metadata, info.GetMetadata())
	reply.Metadata[MetadataKey] = string(text)
	return &reply
}
