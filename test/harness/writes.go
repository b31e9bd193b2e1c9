package harness

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Write is one request to change an object, whether or not it succeeded or changed anything.
type Write struct {
	// Verb is create, update, patch, delete or deletecollection.
	Verb string
	// Resource is the plural, followed by any subresource: "leases", "workloadclusters/status".
	Resource  string
	Namespace string
	Name      string
	UserAgent string
}

type auditEvent struct {
	Verb, RequestURI, UserAgent string
	ObjectRef                   struct{ Resource, Subresource, Namespace, Name string }
	// A delete carries its options in the body.
	RequestObject struct{ DryRun []string }
}

// Writes lists, oldest first, what clients whose user agent starts with "slipway" have written to a cluster,
// from its API server's audit log. Dry runs are left out. No namespace and no name means the admin cluster,
// which other tests write to as well.
func Writes(t testing.TB, namespace, name string) []Write {
	t.Helper()
	writes, err := ReadWrites(namespace, name)
	require.NoError(t, err)
	return writes
}

// ReadWrites is Writes for a program that is not a test.
func ReadWrites(namespace, name string) ([]Write, error) {
	s, err := connect()
	if err != nil {
		return nil, err
	}
	var info clusterInfo
	if err := s.call(http.MethodGet, clusterPath("", namespace, name), nil, &info); err != nil {
		return nil, err
	}
	log, err := os.ReadFile(info.AuditLog)
	if err != nil {
		return nil, err
	}

	var writes []Write
	for line := range bytes.Lines(log) {
		stillBeingWritten := !bytes.HasSuffix(line, []byte("\n"))
		if stillBeingWritten || !bytes.Contains(line, []byte(`"userAgent":"slipway`)) {
			continue
		}
		var event auditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		uri, err := url.ParseRequestURI(event.RequestURI)
		if err != nil {
			return nil, err
		}
		if !strings.HasPrefix(event.UserAgent, "slipway") || uri.Query().Has("dryRun") || len(event.RequestObject.DryRun) > 0 {
			continue
		}
		ref := event.ObjectRef
		if strings.HasSuffix(ref.Resource, "reviews") { // Such a POST only asks for a user's name or rights.
			continue
		}
		writes = append(writes, Write{
			Verb: event.Verb, Resource: path.Join(ref.Resource, ref.Subresource),
			Namespace: ref.Namespace, Name: ref.Name, UserAgent: event.UserAgent,
		})
	}
	return writes, nil
}
