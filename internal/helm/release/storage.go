package release

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/release"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/object"
)

// storage returns Helm's Secret storage, backed by the history. It writes under ctx, because Helm passes no context.
func (h *history) storage(ctx context.Context) *storage.Storage {
	secrets := driver.NewSecrets(&cachedSecrets{ctx: ctx, history: h})
	secrets.SetLogger(logging.ForHelm(ctx))
	return storage.Init(&revisionStore{Secrets: secrets, ctx: ctx, history: h})
}

// revisionStore is Helm's Secret driver, with writes that are retried and that keep the history current.
type revisionStore struct {
	*driver.Secrets
	ctx     context.Context
	history *history
}

func (s *revisionStore) Create(name string, revision release.Releaser) error {
	h := s.history
	err := s.store(name, revision, "createdAt", func(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
		made, err := h.api.Create(ctx, secret, metav1.CreateOptions{FieldManager: object.FieldManager})
		if !apierrors.IsAlreadyExists(err) {
			return made, err
		}
		// An earlier try may have created the Secret, and only its response was lost.
		found, err := h.api.Get(ctx, name, metav1.GetOptions{})
		if err == nil && !bytes.Equal(found.Data["release"], secret.Data["release"]) {
			err = driver.ErrReleaseExists
		}
		return found, err
	})
	if err == nil {
		h.created++
	}
	return err
}

func (s *revisionStore) Update(name string, revision release.Releaser) error {
	return s.store(name, revision, "modifiedAt", func(ctx context.Context, secret *corev1.Secret) (*corev1.Secret, error) {
		return s.history.api.Update(ctx, secret, metav1.UpdateOptions{FieldManager: object.FieldManager})
	})
}

func (s *revisionStore) store(name string, revision release.Releaser, timeLabel string,
	send func(context.Context, *corev1.Secret) (*corev1.Secret, error),
) error {
	known, ok := revision.(*helmrelease.Release)
	if !ok {
		return fmt.Errorf("storing %s: Helm gave a revision of type %T", name, revision)
	}
	secret, err := encodeRevision(name, known, timeLabel)
	if err != nil {
		return err
	}
	err = s.history.write(s.ctx, func(ctx context.Context) error {
		stored, err := send(ctx, secret)
		if err == nil {
			s.history.put(stored)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("storing %s: %w", s.history.secretRef(name), err)
	}
	logging.From(s.ctx).Info("stored Helm revision", "release", s.history.ref, "revision", known.Version, "status", known.Info.Status)
	return nil
}

// cachedSecrets answers Helm's reads from the history, which saves three requests in each install. It implements only
// the methods that revisionStore leaves to Helm's driver.
type cachedSecrets struct {
	corev1client.SecretInterface
	ctx     context.Context
	history *history
}

func (s *cachedSecrets) List(_ context.Context, options metav1.ListOptions) (*corev1.SecretList, error) {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, err
	}
	list := &corev1.SecretList{}
	for _, secret := range s.history.secrets {
		if selector.Matches(labels.Set(secret.Labels)) {
			list.Items = append(list.Items, secret)
		}
	}
	return list, nil
}

func (s *cachedSecrets) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	for _, secret := range s.history.secrets {
		if secret.Name == name {
			return &secret, nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
}

func (s *cachedSecrets) Delete(_ context.Context, name string, _ metav1.DeleteOptions) error {
	return s.history.delete(s.ctx, name)
}

// maxRevisionSize bounds a revision once it is decompressed. A Secret of 1 MiB could otherwise take a thousand times that.
const maxRevisionSize = 64 << 20

// gzipWriters are reused because each holds about a megabyte.
var gzipWriters = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return writer
}}

// encodeRevision returns the Secret in which Helm stores a revision. Helm's encoder makes a new gzip.Writer at the best
// compression for every write, which triples the memory that an install of small charts allocates, and takes more CPU
// than all else in an install of large ones.
func encodeRevision(name string, revision *helmrelease.Release, timeLabel string) (*corev1.Secret, error) {
	plain, err := json.Marshal(revision)
	if err != nil {
		return nil, fmt.Errorf("encoding revision %d: %w", revision.Version, err)
	}
	writer := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(writer)
	data, err := compress(writer, plain)
	if len(data) > corev1.MaxSecretSize { // A revision that fits with Helm's compression must fit here too.
		best, _ := gzip.NewWriterLevel(nil, gzip.BestCompression) // The level is valid.
		data, err = compress(best, plain)
	}
	all := map[string]string{timeLabel: strconv.FormatInt(time.Now().Unix(), 10)}
	maps.Copy(all, revision.Labels)
	maps.Copy(all, map[string]string{
		"name": revision.Name, "owner": "helm", "status": revision.Info.Status.String(), "version": strconv.Itoa(revision.Version),
	})
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all}, Type: "helm.sh/release.v1", Data: map[string][]byte{"release": data},
	}, err
}

func compress(writer *gzip.Writer, plain []byte) ([]byte, error) {
	var zipped bytes.Buffer
	writer.Reset(&zipped)
	_, err := writer.Write(plain)
	err = errors.Join(err, writer.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), err
}

// gzipReaders are reused because each is many times the size of a small revision.
var gzipReaders = sync.Pool{New: func() any { return &gzip.Reader{} }}

// decodeRevision decodes one revision. Helm's driver decodes a whole history at a time, and each revision holds a chart.
func decodeRevision(s *corev1.Secret) (revision *helmrelease.Release, ok bool) {
	revision = &helmrelease.Release{Labels: s.Labels}
	unzipped := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(unzipped)
	err := unzipped.Reset(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(s.Data["release"])))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxRevisionSize)).Decode(revision)
	}
	return revision, err == nil && revision.Info != nil && revision.Chart != nil && revision.Chart.Metadata != nil
}
