package tier

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/ebb/ebb/internal/metadata"
)

// tries is how often the library sends a request that fails in a way worth
// retrying, such as with SlowDown or a 5xx, backing off with jitter between.
const tries = 4

type s3 struct {
	client       *minio.Client
	name, prefix string
}

// credentialSources are tried in order. Only the machine role's asks a metadata address.
func credentialSources(s metadata.Store) []credentials.Provider {
	sources := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if s.MachineRole {
		sources = append(sources, &credentials.IAM{})
	}
	return sources
}

func openS3(s metadata.Store, name, prefix string) (service, error) {
	endpoint, err := url.Parse(cmp.Or(s.Endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:      credentials.NewChainCredentials(credentialSources(s)),
		Secure:     endpoint.Scheme == "https",
		Region:     s.Region,
		MaxRetries: tries,
	})
	if prefix != "" {
		prefix += "/"
	}
	return &s3{client: client, name: name, prefix: prefix}, err
}

// put sends one request, since objects are far below S3's 5 GiB for that. So
// no multipart upload is ever left behind. The server checks the MD5.
func (b *s3) put(ctx context.Context, key string, data []byte, moved func()) error {
	_, err := b.client.PutObject(ctx, b.name, b.prefix+key, bytes.NewReader(data), int64(len(data)),
		minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true, DisableMultipart: true, Progress: progress(moved)})
	return err
}

// progress is told of the bytes that the library sends by being read for as many.
type progress func()

func (moved progress) Read(p []byte) (int, error) {
	moved()
	return len(p), nil
}

func (b *s3) get(ctx context.Context, key string, at int64, into []byte, moved func()) error {
	var options minio.GetObjectOptions
	if err := options.SetRange(at, at+int64(len(into))-1); err != nil {
		return err
	}
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.prefix+key, options)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(movingReader{body, moved}, into)
	return err
}

func (b *s3) modified(ctx context.Context, key string) (time.Time, error) {
	info, err := b.client.StatObject(ctx, b.name, b.prefix+key, minio.StatObjectOptions{})
	if isMissingKey(err) {
		return time.Time{}, fs.ErrNotExist
	}
	return info.LastModified, err
}

func (b *s3) list(ctx context.Context, folder string) iter.Seq2[item, error] {
	return func(yield func(item, error) bool) {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + folder}) {
			name := strings.TrimPrefix(object.Key, b.prefix+folder)
			if (name != "" || object.Err != nil) && !yield(item{name, object.Size}, object.Err) {
				return
			}
		}
		if err := ctx.Err(); err != nil {
			yield(item{}, err) // the library ends a listing that is cut short as if it were whole
		}
	}
}

func (b *s3) remove(ctx context.Context, key string) error {
	err := b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{})
	if isMissingKey(err) {
		return nil // Amazon answers 204 for a key that is not there, and Google 404.
	}
	return err
}

func isMissingKey(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }
