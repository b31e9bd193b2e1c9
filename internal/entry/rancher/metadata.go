package rancher

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/rancher/kontainer-engine/types"
)

const (
	// metadataKey is the driver's one entry in Rancher's metadata. It must not be an option's name, because Rancher
	// copies entries over options, nor "state", which Rancher unpacks.
	metadataKey = "slipwayMetadata"

	// format is the version of metadata and of lastApplied.
	format = 1
)

// metadata is what Rancher keeps for the calls that get no options.
type metadata struct {
	Format    int    `json:"format"`
	ClusterID string `json:"clusterID"`
	// Namespace and Name are set once the record is known to have been stored.
	Namespace   string `json:"namespace,omitempty"`
	Name        string `json:"name,omitempty"`
	WaitSeconds int64  `json:"waitSeconds,omitempty"`
}

// readMetadata returns the zero value if no Create has returned any.
func readMetadata(info *types.ClusterInfo) (metadata, error) {
	var m metadata
	text, ok := info.GetMetadata()[metadataKey]
	if !ok {
		return m, nil
	}
	err := readVersioned("the state that Rancher keeps for this cluster", text, &m)
	return m, err
}

func readVersioned(what, text string, into any) error {
	var header struct{ Format int }
	err := json.Unmarshal([]byte(text), &header)
	if err == nil && header.Format > format {
		return fmt.Errorf("%s has format %d, and this driver reads up to %d; install the newer Slipway driver that wrote it", what, header.Format, format)
	}
	if err == nil {
		err = json.Unmarshal([]byte(text), into)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged; restore it from a backup: %w", what, err)
	}
	return nil
}

// addedTo returns a copy of info that holds m. Each reply replaces all that Rancher has stored, so the rest is kept.
func (m metadata) addedTo(info *types.ClusterInfo) *types.ClusterInfo {
	reply := types.ClusterInfo{}
	if info != nil {
		reply = *info
	}
	m.Format = format
	text, _ := json.Marshal(m)
	reply.Metadata = map[string]string{}
	maps.Copy(reply.Metadata, info.GetMetadata())
	reply.Metadata[metadataKey] = string(text)
	return &reply
}

func (m metadata) waitTimeout() time.Duration {
	return time.Duration(cmp.Or(m.WaitSeconds, defaultWaitSeconds)) * time.Second
}
