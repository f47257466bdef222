// Package tiertest gives tests a shared store on loopback: an in-process S3,
// or the real server that interop/s3/run.sh has started.
package tiertest

import (
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/ebb/ebb/internal/metadata"
)

const accessKey, secretKey = "ebb-test", "ebb-test-secret"

// Main runs tests after UseCredentials.
func Main(m *testing.M) {
	UseCredentials()
	m.Run()
}

// UseCredentials gives the process and its children static credentials, in place of any that the user has.
func UseCredentials() {
	os.Setenv("AWS_ACCESS_KEY_ID", accessKey)
	os.Setenv("AWS_SECRET_ACCESS_KEY", secretKey)
	os.Unsetenv("AWS_SESSION_TOKEN")
}

// Fault sees each request first, and reports whether it has answered it.
type Fault func(http.ResponseWriter, *http.Request) bool

// SlowDown answers as S3 does when it is overloaded.
func SlowDown(w http.ResponseWriter, _ *http.Request) bool {
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = w.Write([]byte(`<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>`))
	return true
}

// S3 is an empty store.
type S3 struct {
	Where          metadata.Store
	t              *testing.T
	fault          atomic.Pointer[Fault]
	client         *minio.Client // past the faults
	bucket, prefix string
}

// NewS3 returns a store that lasts as long as the test.
func NewS3(t *testing.T) *S3 {
	s := &S3{t: t, bucket: "ebb", prefix: strings.ToLower(rand.Text()[:8]) + "/logs/"}
	server := &url.URL{Scheme: "http", Host: "127.0.0.1:" + os.Getenv("EBBTEST_S3_PORT")}
	if server.Port() == "" {
		fake := httptest.NewServer(gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server())
		t.Cleanup(fake.Close)
		server.Host = fake.Listener.Addr().String()
	}
	pass := httputil.NewSingleHostReverseProxy(server)
	pass.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := s.fault.Load(); fault == nil || *fault == nil || !(*fault)(w, r) {
			pass.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(front.Close)
	s.Where = metadata.Store{URL: "s3://" + s.bucket + "/" + s.prefix, Endpoint: front.URL, Region: "us-east-1"}
	var err error
	options := &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: s.Where.Region}
	s.client, err = minio.New(server.Host, options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Inflict sets the fault, or with nil ends it.
func (s *S3) Inflict(fault Fault) { s.fault.Store(&fault) }

// Keys lists all objects, without the store's prefix.
func (s *S3) Keys() (keys []string) {
	for o := range s.client.ListObjectsIter(s.t.Context(), s.bucket, minio.ListObjectsOptions{Prefix: s.prefix, Recursive: true}) {
		if o.Err != nil {
			s.t.Fatal(o.Err)
		}
		keys = append(keys, strings.TrimPrefix(o.Key, s.prefix))
	}
	return keys
}
