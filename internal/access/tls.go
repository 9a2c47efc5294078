package access

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
)

// Certificate is a listener's certificate, which can be read again while it serves.
type Certificate struct {
	certFile, keyFile string
	loaded            atomic.Pointer[tls.Certificate]
}

// LoadCertificate reads a PEM certificate and its key.
func LoadCertificate(certFile, keyFile string) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile}
	return c, c.Reload()
}

// Reload reads the files again. If that fails, the old certificate stays.
func (c *Certificate) Reload() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("tls: cert %s and key %s must be a matching pair of PEM files: %w", c.certFile, c.keyFile, err)
	}
	c.loaded.Store(&pair)
	return nil
}

// ServerConfig presents the certificate that was read last.
func (c *Certificate) ServerConfig() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.loaded.Load(), nil },
	}
}

// TrustOwn is for a command that reaches the listener of its own config. It expects the name in certFile
// whatever address is dialled, and trusts that file and caFile (unless "") beside the system's roots.
func TrustOwn(certFile, caFile string) (*tls.Config, error) {
	chain, err := os.ReadFile(certFile)
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	block, rest := pem.Decode(chain)
	for block != nil && block.Type != "CERTIFICATE" {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return nil, fmt.Errorf("tls: %s holds no PEM certificate", certFile)
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("tls: %s: %w", certFile, err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	roots.AppendCertsFromPEM(chain)
	if caFile != "" {
		authority, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
		roots.AppendCertsFromPEM(authority)
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}
	if len(leaf.DNSNames) > 0 {
		trust.ServerName = strings.Replace(leaf.DNSNames[0], "*", "dispatcher", 1)
	} else if len(leaf.IPAddresses) > 0 {
		trust.ServerName = leaf.IPAddresses[0].String()
	}
	return trust, nil
}

// DialAddress gives the address at which this machine reaches a listener: loopback for one on all addresses.
func DialAddress(listen string) string {
	host, port, err := net.SplitHostPort(listen)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return listen
}
