package http

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/bide/bide/bench/measure"
)

const (
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

func timeFunction(fn func()) float64 {
	start := time.Now()
	fn()
	return float64(time.Since(start))
}

// measureHeapGrowth returns the peak of the heap during fn, sampled every
// millisecond, above its size before. It includes garbage, and the server's share.
func measureHeapGrowth(fn func()) float64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	readHeapSize := func() float64 {
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64())
	}
	runtime.GC()
	before, done := readHeapSize(), make(chan struct{})
	go func() {
		defer close(done)
		fn()
	}()
	for peak := before; ; peak = max(peak, readHeapSize()) {
		select {
		case <-done:
			return max(peak, readHeapSize()) - before
		case <-time.After(time.Millisecond):
		}
	}
}

// A zeroFile is an endless file of zeros.
type zeroFile struct{}

func (zeroFile) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

func serveZeros(w http.ResponseWriter, r *http.Request, size int64) {
	w.Header().Set("ETag", `"zeros"`)
	http.ServeContent(w, r, "zeros.txt", time.Time{}, io.NewSectionReader(zeroFile{}, 0, size))
}

// A pacedWriter sends 100 MB a second, and drops the connection after cutSize bytes.
type pacedWriter struct {
	http.ResponseWriter
	start             time.Time
	cutSize, sentSize int64
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	if w.sentSize >= w.cutSize {
		panic(http.ErrAbortHandler)
	}
	w.sentSize += int64(len(p))
	time.Sleep(time.Until(w.start.Add(time.Duration(w.sentSize) * time.Second / 100e6)))
	return w.ResponseWriter.Write(p)
}

// A countingListener counts the bytes that its connections carry, in both directions.
type countingListener struct {
	net.Listener
	byteCount *atomic.Int64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.byteCount}, err
}

type countingConn struct {
	net.Conn
	byteCount *atomic.Int64
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.byteCount.Add(int64(n))
	return n, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.byteCount.Add(int64(len(p)))
	return c.Conn.Write(p)
}

// measureBrokenDownload has no peer: neither resumes.
func measureBrokenDownload(t *measure.Table) {
	const size, unbroken = 256 * mebibyte, "unbroken download"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cutSize := int64(size)
		if r.URL.Path == "/broken" {
			cutSize = 10 * mebibyte
		}
		serveZeros(&pacedWriter{ResponseWriter: w, start: time.Now(), cutSize: cutSize}, r, size)
	}))
	var byteCount atomic.Int64
	server.Listener = countingListener{server.Listener, &byteCount}
	server.Start()
	defer server.Close()

	var times, wireSizes, heapSizes []measure.Result
	for _, c := range []struct{ name, client, path string }{{measure.Bide, measure.Bide, "/broken"}, {unbroken, bare, "/"}} {
		var elapsed float64
		heapSize := measureHeapGrowth(func() {
			elapsed = timeFunction(func() { sendRequest(newClient(c.client), http.MethodGet, server.URL+c.path, nil, size) })
		})
		times = append(times, measure.Result{Name: c.name, Value: elapsed, Unit: measure.Nanoseconds})
		wireSizes = append(wireSizes, measure.Result{Name: c.name, Value: float64(byteCount.Swap(0)), Unit: measure.Bytes})
		heapSizes = append(heapSizes, measure.Result{Name: c.name, Value: heapSize, Unit: measure.Bytes})
	}
	t.Case("256 MiB download at 100 MB/s, cut every 10 MiB: time", times, measure.Within(1.25, unbroken))
	t.Case("The same: bytes on the wire", wireSizes, measure.Within(1.05, unbroken))
	t.Case("The same: peak heap", heapSizes, measure.AtMost(8*mebibyte))
}

func measureUpload(t *measure.Table) {
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if size, _ := io.Copy(io.Discard, r.Body); size != gibibyte {
			w.WriteHeader(http.StatusBadRequest)
		} else if requestCount.Add(1)%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	file := measure.Must(os.CreateTemp("", "bide-bench-"))
	defer os.Remove(file.Name())
	measure.Check(file.Truncate(gibibyte))
	measure.Check(file.Close())

	var trials []measure.Trial
	for _, name := range []string{measure.Bide, hashicorp} {
		trials = append(trials, measure.Trial{Name: name, Run: func() float64 {
			body := measure.Must(os.Open(file.Name()))
			defer body.Close()
			return measureHeapGrowth(func() { sendRequest(newClient(name), http.MethodPut, server.URL, body, 0) })
		}})
	}
	t.Case("1 GiB file upload that fails once: peak heap", measure.Sample(1, measure.Bytes, trials...), measure.AtMost(32*mebibyte))
}

func measureUnbrokenDownload(t *measure.Table) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveZeros(w, r, gibibyte) }))
	defer server.Close()
	var trials []measure.Trial
	for _, name := range []string{measure.Bide, bare} {
		client := newClient(name)
		trials = append(trials, measure.Trial{Name: name, Run: func() float64 {
			return timeFunction(func() { sendRequest(client, http.MethodGet, server.URL, nil, gibibyte) })
		}})
	}
	t.Case("Unbroken 1 GiB download", measure.Sample(7, measure.Nanoseconds, trials...), measure.Within(1.05, bare))
}
