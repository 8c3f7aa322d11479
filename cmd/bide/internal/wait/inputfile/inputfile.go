// Package inputfile reads the files that flags and connection strings name.
package inputfile

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bide/bide/cmd/bide/internal/cli"
	"github.com/bide/bide/internal/redact"
)

// maxSize is far above the largest certificate bundles.
const maxSize = 16 << 20

// ErrTooLarge is matched by the error for a file above the size limit.
var ErrTooLarge = errors.New("larger than 16 MiB")

// ReadText returns the text of the file at path.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil && (cli.IsURL(path) || redact.MayContainPassword(path)) {
		return nil, cli.ErrURL // err quotes path
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return DecodeText(path, file)
}

// DecodeText reads r as UTF-8, or as its byte order mark says. name is for errors.
func DecodeText(name string, r io.Reader) ([]byte, error) {
	limited := &io.LimitedReader{R: r, N: maxSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if limited.N == 0 {
		return nil, fmt.Errorf("%s is %w", name, ErrTooLarge)
	}
	return text, err
}

// AppendCertificates adds the PEM certificates in the file at path to pool.
func AppendCertificates(pool *x509.CertPool, path string) error {
	text, err := ReadText(path)
	if err == nil && !pool.AppendCertsFromPEM(text) {
		return fmt.Errorf("%s contains no PEM certificate", path)
	}
	return err
}

// LoadKeyPair reads a PEM client certificate and its key. If keyPath is empty,
// the key is in the certificate's file.
func LoadKeyPair(certPath, keyPath string) ([]tls.Certificate, error) {
	certPEM, err := ReadText(certPath)
	keyPEM := certPEM
	if err == nil && keyPath != "" {
		keyPEM, err = ReadText(keyPath)
	}
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("expected a PEM certificate and its unencrypted private key: %w", err)
	}
	return []tls.Certificate{pair}, nil
}
