package database

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/cmd/bide/internal/wait/inputfile"
)

// A tlsMode is a value of libpq's sslmode, or empty for the default.
type tlsMode string

const (
	tlsDisable    tlsMode = "disable"
	tlsAllow      tlsMode = "allow"
	tlsPrefer     tlsMode = "prefer"
	tlsRequire    tlsMode = "require"
	tlsVerifyCA   tlsMode = "verify-ca"
	tlsVerifyFull tlsMode = "verify-full"
)

// parseTLSMode parses any driver's name for a mode. Drivers disagree on
// whether "true" verifies, so the caller gives its meaning in trueMode.
func parseTLSMode(text string, trueMode tlsMode) (tlsMode, error) {
	switch strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(text), "_", "-"), "ssl-mode-") { // Rails allows the prefix
	case "":
		return "", nil
	case "true", "1":
		return trueMode, nil
	case "disable", "disabled", "false", "0":
		return tlsDisable, nil
	case "allow":
		return tlsAllow, nil
	case "prefer", "preferred":
		return tlsPrefer, nil
	case "require", "required", "no-verify", "skip-verify", "trust":
		return tlsRequire, nil
	case "verify-ca":
		return tlsVerifyCA, nil
	case "verify-full", "verify-identity", "custom":
		return tlsVerifyFull, nil
	}
	return "", errors.New("unknown sslmode, ssl or tls value: expected disable, prefer, require, verify-ca or verify-full")
}

// hasFlag reports whether one of names has the boolean value expected.
func hasFlag(parameters dsn.Parameters, expected bool, names ...string) bool {
	switch strings.ToLower(parameters.GetValue(names...)) {
	case "true", "1", "yes", "on":
		return expected
	case "false", "0", "no", "off":
		return !expected
	}
	return false
}

// tlsFiles are the PEM files that a connection string names.
type tlsFiles struct{ ca, cert, key string }

// getTLSFiles omits the client certificate if flags, the TLS configuration from
// the command line, has one.
func getTLSFiles(parameters dsn.Parameters, flags *tls.Config, defaultKey string) (tlsFiles, error) {
	files := tlsFiles{
		ca:   parameters.GetValue("sslrootcert", "ssl-ca", "ssl_ca_certs", "ssl_ca_file", "serverSslCert"),
		cert: parameters.GetValue("sslcert", "ssl_certfile"),
		key:  cmp.Or(parameters.GetValue("sslkey", "ssl_keyfile"), defaultKey),
	}
	// To Prisma, sslcert is the server's CA, relative to the schema's directory.
	if files.cert != "" && files.key == "" && files.ca == "" {
		files.ca, files.cert = files.cert, ""
		if inSchema := filepath.Join("prisma", files.ca); !fileExists(files.ca) && fileExists(inSchema) {
			files.ca = inSchema
		}
	}
	if len(flags.Certificates) > 0 {
		files.cert, files.key = "", ""
	} else if parameters.GetValue("sslidentity", "clientCertificateKeyStoreUrl", "keyStore") != "" {
		return files, errors.New("a PKCS #12 or Java key store is not supported: give the client certificate as PEM, with --cert and --key")
	}
	return files, nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// newTLSConfig returns flags, adjusted to mode and files, or nil for tlsDisable.
func newTLSConfig(mode tlsMode, files tlsFiles, flags *tls.Config) (_ *tls.Config, err error) {
	if mode == tlsDisable {
		return nil, nil
	}
	config := flags.Clone()
	if files.cert != "" {
		if config.Certificates, err = inputfile.LoadKeyPair(files.cert, files.key); err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
	}
	if files.ca != "" {
		config.RootCAs = x509.NewCertPool()
		if err := inputfile.AppendCertificates(config.RootCAs, files.ca); err != nil {
			return nil, fmt.Errorf("CA file: %w", err)
		}
	}
	if mode == tlsVerifyCA && !flags.InsecureSkipVerify {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	}
	config.InsecureSkipVerify = flags.InsecureSkipVerify || mode != tlsVerifyFull
	return config, nil
}

// verifyChain verifies certificates, which is not empty, without checking the host name.
func verifyChain(certificates []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range certificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := certificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: certificates, Err: err}
	}
	return nil
}
