package httpretry_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/httpretry"
	"github.com/bide/bide/internal/testserver"
)

type countingFile struct {
	*os.File
	closeCount atomic.Int64
}

func (f *countingFile) Close() error {
	f.closeCount.Add(1)
	return f.File.Close()
}

func openFileAt(t *testing.T, content []byte, offset int64) *countingFile {
	path := filepath.Join(t.TempDir(), "upload")
	writeErr := os.WriteFile(path, content, 0o600)
	file, openErr := os.Open(path)
	_, seekErr := file.Seek(offset, io.SeekStart)
	if err := errors.Join(writeErr, openErr, seekErr); err != nil {
		t.Fatal(err)
	}
	return &countingFile{File: file}
}

func TestFileIsReplayedToNginx(t *testing.T) {
	t.Parallel()
	nginx := testserver.Use(t, testserver.Nginx, "dav_methods PUT;", "client_max_body_size 0;")
	content := generateContent(3, 800_000)
	for name, kind := range map[string]faultKind{"close": closeFault, "reset": resetFault, "stall": stallFault} {
		for _, protocol := range protocols {
			t.Run(name+"/"+protocol, func(t *testing.T) {
				url, base := startNginxProxy(t, nginx, protocol, func(n int) fault {
					if n == 1 {
						return fault{kind, 300_000, true}
					}
					return fault{}
				})
				p := newPolicy(5)
				p.IdleTimeout = time.Second
				file := openFileAt(t, content, 1000)
				req, _ := http.NewRequest(http.MethodPut, url+"/"+name+protocol, file)
				if kind == resetFault {
					req.ContentLength = int64(len(content) - 1000)
				}
				assertResponse(t, &http.Client{Transport: &httpretry.Transport{Base: base, Policy: p}}, req, 201, "")
				stored, _ := os.ReadFile(filepath.Join(nginx.Dir, name+protocol))
				assertEqual(t, "nginx has the file from offset 1000", bytes.Equal(stored, content[1000:]), true)
				waitUntil(t, "the file is closed once", func() bool { return file.closeCount.Load() == 1 })
			})
		}
	}
}

// The server responds before it has read the body, so net/http may still be
// reading the file for one attempt during the next.
func TestFileIsReplayedAfterAnEarlyResponse(t *testing.T) {
	content := generateContent(4, 4<<20)
	runForEachProtocol(t, func(t *testing.T, protocol string, p bide.Policy) {
		s := startServer(t, protocol, p, func(n int, w http.ResponseWriter, r *http.Request) {
			if n < 3 {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			echoBody(n, w, r)
		})
		file := openFileAt(t, content, 0)
		req, _ := http.NewRequest(http.MethodPut, s.URL, file)
		assertResponse(t, s.client, req, 200, string(content))
		waitUntil(t, "the file is closed once", func() bool { return file.closeCount.Load() == 1 })
	})
}

func TestFileIsClosedWithoutAnAttempt(t *testing.T) {
	client, _ := newStubClient(httpretry.Transport{Policy: newPolicy(0)}, nil)
	file := openFileAt(t, []byte("abc"), 0)
	req, _ := http.NewRequest(http.MethodPut, stubURL, file)
	_ = requireError(t, client, req)
	assertEqual(t, "closes", file.closeCount.Load(), 1)
}

func TestPipeIsSentOnce(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	writer.Close()
	client, requestCount := newStubClient(httpretry.Transport{Policy: newPolicy(3)}, newStatusStub(503))
	req, _ := http.NewRequest(http.MethodPut, stubURL, reader)
	assertResponse(t, client, req, 503, "body")
	assertEqual(t, "requests", requestCount.Load(), 1)
}

func TestUploadProgressIsAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newStubClient(httpretry.Transport{Policy: bide.Policy{IdleTimeout: 2 * time.Second}}, func(n int, req *http.Request) (*http.Response, error) {
			for err := error(nil); err == nil; time.Sleep(time.Second) {
				_, err = req.Body.Read(make([]byte, 1))
			}
			return waitForCancellation(n, req)
		})
		start := time.Now()
		err := requireError(t, client, newRequest(t, "POST", stubURL, "0123456789"))
		assertEqual(t, "matches ErrIdleTimeout", errors.Is(err, bide.ErrIdleTimeout), true)
		assertEqual(t, "elapsed", time.Since(start), 12*time.Second)
	})
}
