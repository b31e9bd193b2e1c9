// Package transfer carries a published platform to a site that has no internet, with its charts, its images and their signatures.
//
// Export (export.go) collects what there is to copy (collect.go), and writes it as one tar of an OCI image layout (this file).
// Import (import.go) checks such an archive, and pushes it to a registry under the names that package site gives. Only manifests and
// charts are ever held in memory.
package transfer

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"slipway.dev/slipway/internal/base/problem"
)

// These are in the annotations of the archive's index. Each of its manifests but the platform's is named HOST/PATH or HOST/PATH:TAG.
const (
	formatAnnotation = "slipway.dev/format"
	sinceAnnotation  = "slipway.dev/since"
	format           = "1"

	platformMediaType = "application/vnd.slipway.platform.v1+json"
)

const (
	blockSize = 512
	// checksumFile is the archive's last. It has the digest of all bytes before its own header, so it also covers those that no other
	// digest does, such as the tags in the index.
	checksumFile = "slipway.checksum"
	trailerSize  = 4 * blockSize
	maxIndex     = 32 << 20
)

// Progress is told how many of the bytes of a stage are done. It is called for one stage at a time, and never concurrently.
type Progress func(stage string, done, total int64)

// file is one of an archive's files.
type file struct {
	name string
	ocispec.Descriptor
	open func(context.Context) (io.ReadCloser, error)
}

func inMemory(name string, data []byte) file {
	return file{name, ocispec.Descriptor{Digest: digest.FromBytes(data), Size: int64(len(data))}, func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	}}
}

func blobName(d digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, d.Algorithm().String(), d.Encoded())
}

// header has no time and no owner, so that the same files are always at the same offsets.
func header(name string, size int64) []byte {
	var block bytes.Buffer
	_ = tar.NewWriter(&block).WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}) // It has only valid fields.
	return block.Bytes()
}

func trailer(sum digest.Digest) []byte {
	blocks := append(header(checksumFile, int64(len(sum))), sum...)
	return append(blocks, make([]byte, trailerSize-len(blocks))...)
}

// counter reports the bytes that are written to it, and fails once its context has ended.
type counter struct {
	ctx         context.Context
	stage       string
	done, total int64
	progress    Progress
}

func (c *counter) Write(data []byte) (int, error) {
	c.done += int64(len(data))
	c.progress(c.stage, c.done, c.total)
	return len(data), c.ctx.Err()
}

// writeArchive keeps what an interrupted call has written to out, as far as that has the right digests.
func writeArchive(ctx context.Context, out *os.File, files []file, progress Progress) (size int64, _ error) {
	info, err := out.Stat()
	if err != nil {
		return 0, err
	}
	count := &counter{ctx: ctx, stage: "Writing", progress: progress}
	for _, f := range files {
		count.total += f.Size
	}
	for _, f := range files {
		head := header(f.name, f.Size)
		start, padding, before := size+int64(len(head)), make([]byte, -f.Size&(blockSize-1)), count.done
		kept := min(max(info.Size()-start, 0), f.Size)
		err := writeContent(ctx, out, start, kept, f, count)
		if errors.Is(err, errWrongContent) && kept > 0 {
			count.done = before
			err = writeContent(ctx, out, start, 0, f, count)
		}
		_, headErr := out.WriteAt(head, size)
		if err == nil {
			_, err = out.WriteAt(padding, start+f.Size)
		}
		if err := errors.Join(err, headErr); err != nil {
			return 0, fmt.Errorf("writing %s: %w", f.Digest, err)
		}
		size = start + f.Size + int64(len(padding))
	}
	sum, err := digest.FromReader(io.TeeReader(io.NewSectionReader(out, 0, size), &counter{ctx: ctx, stage: "Summing", total: size, progress: progress}))
	if err == nil {
		_, err = out.WriteAt(trailer(sum), size)
	}
	return size + trailerSize, errors.Join(err, out.Truncate(size+trailerSize), out.Sync())
}

var errWrongContent = errors.New("the content does not have that digest")

// writeContent writes all of a file but its first kept bytes, and checks the whole.
func writeContent(ctx context.Context, out *os.File, start, kept int64, f file, count io.Writer) error {
	verifier := f.Digest.Verifier()
	if _, err := io.Copy(io.MultiWriter(verifier, count), io.NewSectionReader(out, start, kept)); err != nil {
		return err
	}
	if kept < f.Size {
		in, err := f.open(ctx)
		if err != nil {
			return err
		}
		defer in.Close()
		if seeker, ok := in.(io.Seeker); ok {
			_, err = seeker.Seek(kept, io.SeekStart)
		} else {
			_, err = io.CopyN(io.Discard, in, kept)
		}
		if err == nil {
			_, err = io.CopyN(io.MultiWriter(io.NewOffsetWriter(out, start+kept), verifier, count), in, f.Size-kept)
		}
		if err != nil {
			return err
		}
	}
	if !verifier.Verified() {
		return errWrongContent
	}
	return nil
}

// archive is one whose every byte has been checked. It is a content.ReadOnlyStorage.
type archive struct {
	index ocispec.Index
	blobs map[digest.Digest]*io.SectionReader
}

func readArchive(ctx context.Context, in *os.File, progress Progress) (*archive, error) {
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	size, last := info.Size()-trailerSize, make([]byte, trailerSize)
	if _, err := in.ReadAt(last, size); err != nil || !bytes.HasPrefix(last, []byte(checksumFile)) {
		return nil, problem.At(in.Name(), 0, `is cut short or damaged, or was not written by "slipway platform export"; copy it again`)
	}
	a, sum := &archive{blobs: map[digest.Digest]*io.SectionReader{}}, digest.Canonical.Digester()
	count := &counter{ctx: ctx, stage: "Checking", total: size, progress: progress}
	err = a.readFiles(tar.NewReader(io.TeeReader(io.NewSectionReader(in, 0, size), io.MultiWriter(sum.Hash(), count))), in, count)
	if err == nil && !bytes.Equal(last, trailer(sum.Digest())) {
		err = errors.New("its checksum differs")
	}
	switch got := a.index.Annotations[formatAnnotation]; {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return nil, problem.At(in.Name(), 0, "is damaged (%v), so nothing was imported; copy it again", err)
	case got != format:
		return nil, problem.At(in.Name(), 0, "has format %q, and this Slipway reads format %s; upgrade Slipway", got, format)
	}
	return a, nil
}

func (a *archive) readFiles(files *tar.Reader, in io.ReaderAt, count *counter) error {
	for {
		head, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if head.Name == ocispec.ImageIndexFile {
			if err := json.NewDecoder(io.LimitReader(files, maxIndex)).Decode(&a.index); err != nil {
				return err
			}
		}
		name, isBlob := strings.CutPrefix(head.Name, ocispec.ImageBlobsDir+"/")
		if !isBlob {
			continue
		}
		want, err := digest.Parse(strings.Replace(name, "/", ":", 1))
		if err != nil {
			return err
		}
		a.blobs[want] = io.NewSectionReader(in, count.done, head.Size)
		if got, err := want.Algorithm().FromReader(files); err != nil || got != want {
			return errors.Join(err, fmt.Errorf("%s: %w", want, errWrongContent))
		}
	}
}

func (a *archive) Exists(_ context.Context, wanted ocispec.Descriptor) (bool, error) {
	return a.blobs[wanted.Digest] != nil, nil
}

func (a *archive) Fetch(_ context.Context, wanted ocispec.Descriptor) (io.ReadCloser, error) {
	switch blob, since := a.blobs[wanted.Digest], a.index.Annotations[sinceAnnotation]; {
	case blob != nil:
		return io.NopCloser(io.NewSectionReader(blob, 0, blob.Size())), nil
	case since != "":
		return nil, problem.New("the registry lacks %s, which the archive leaves out as part of version %s; "+
			"import that version first or, if a tag has moved since it was exported, give --since its archive", wanted.Digest, since)
	}
	return nil, problem.New("the archive lacks %s; export it again", wanted.Digest)
}
