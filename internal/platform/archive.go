package platform

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

const (
	archiveFormat = 1
	maxPacked     = 1 << 20
	maxUnpacked   = 32 << 20
)

// content is what a Platform's archive holds, as gzipped JSON. JSON has no timestamps and sorts its keys, so the same
// folder packs to the same bytes.
type content struct {
	Format int `json:"format"`
	// Files holds the folder's text by path, without charts/.
	Files map[string]string `json:"files"`
	Lock  lock              `json:"lock"`
	Flux  string            `json:"flux"`
}

func (c content) pack() ([]byte, error) {
	c.Format = archiveFormat
	plain, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(plain)
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, err
	}
	if len(plain) > maxUnpacked || packed.Len() > maxPacked {
		return nil, problem.New("the platform takes %d KiB, and %d KiB compressed, but the limits are 32 MiB and 1 MiB; "+
			"move large manifests into a chart", len(plain)>>10, packed.Len()>>10)
	}
	return packed.Bytes(), nil
}

func unpack(archive []byte) (content, error) {
	damaged := func(err error) (content, error) {
		return content{}, fmt.Errorf("spec.archive is damaged (%w); make the object with `slipway platform publish`", err)
	}
	if len(archive) > maxPacked {
		return content{}, errors.New("spec.archive is over the limit of 1 MiB")
	}
	reader, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return damaged(err)
	}
	plain, err := io.ReadAll(io.LimitReader(reader, maxUnpacked+1))
	if err != nil {
		return damaged(err)
	}
	if len(plain) > maxUnpacked {
		return content{}, errors.New("spec.archive unpacks to more than the limit of 32 MiB")
	}
	// A newer format may have changed a field's type, so the format number is checked before the error.
	var c content
	err = json.Unmarshal(plain, &c)
	switch {
	case c.Format > archiveFormat:
		return content{}, fmt.Errorf("spec.archive has format %d, and this Slipway reads format %d; upgrade Slipway", c.Format, archiveFormat)
	case err != nil:
		return damaged(err)
	case c.Format < 1:
		return damaged(errors.New("it has no format number"))
	}
	return c, nil
}

// SameContent reports whether two Platform objects hold the same platform. It looks inside the archives, because
// another release of Go may compress the same content differently.
func SameContent(a, b *v1.Platform) bool {
	specA, specB := a.Spec, b.Spec
	for _, spec := range []*v1.PlatformSpec{&specA, &specB} {
		// The last two follow from the archive, and a platform that was published without them is the same.
		spec.Archive, spec.DefaultBundle, spec.Steps = nil, "", nil
	}
	contentA, errA := unpack(a.Spec.Archive)
	contentB, errB := unpack(b.Spec.Archive)
	return errA == nil && errB == nil && reflect.DeepEqual(specA, specB) && reflect.DeepEqual(contentA, contentB)
}
