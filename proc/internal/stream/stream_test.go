package stream

import (
	"bytes"
	"io"
	"os"
	"runtime"
	"testing"

	"pgregory.net/rapid"
)

// This is the path of a system that cannot peek at a pipe.
func TestReadAheadCountsLostInput(t *testing.T) {
	for _, c := range []struct {
		readSizes []int
		expected  int64
	}{{[]int{1}, 9}, {[]int{6, 2}, 4}, {[]int{3, 10}, 0}} {
		readEnd, writeEnd, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer readEnd.Close()
		_, _ = writeEnd.WriteString("0123456789") // a failure shows as a short read
		writeEnd.Close()
		s := New(Config{Stdin: readEnd, Limit: 1 << 20})
		s.inputs[0].source = &readAheadSource{reader: readEnd}
		for _, size := range c.readSizes {
			files, err := s.Open(Attempt{})
			if err != nil {
				t.Fatal(err)
			}
			s.Begin()
			if _, err := io.ReadFull(files[0], make([]byte, size)); err != nil {
				t.Fatal(err)
			}
			s.End(false)
		}
		if actual := s.GetLostInputSize(); actual != c.expected {
			t.Errorf("reads of %v bytes: %d bytes lost, expected %d", c.readSizes, actual, c.expected)
		}
		s.Close()
	}
}

type yieldingWriter struct{ written []byte }

func (w *yieldingWriter) Write(p []byte) (int, error) {
	runtime.Gosched()
	w.written = append(w.written, p...)
	return len(p), nil
}

func TestWriteQueueKeepsTheOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var destination yieldingWriter
		q := &writeQueue{destination: &destination, limit: rapid.Int64Range(1, 200).Draw(t, "limit")}
		chunks := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 50)).Draw(t, "chunks")
		for _, chunk := range chunks {
			if n, err := q.Write(chunk); n != len(chunk) || err != nil {
				t.Fatalf("Write returned %d, %v", n, err)
			}
		}
		if err := q.flush(); err != nil || !bytes.Equal(destination.written, bytes.Join(chunks, nil)) {
			t.Fatalf("wrote %v, %v", destination.written, err)
		}
	})
}
