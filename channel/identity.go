package channel

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"time"
)

// daemonName is the DNS name in every daemon's certificate. Agents check it instead of the address
// that they dial, so one certificate serves all controllers.
const daemonName = "ovnlb-daemon"

// Identity is one PEM file: a key, its certificate, and the authorities whose peers are trusted.
type Identity struct {
	// Name is the certificate's common name. An agent's is the name of its host in Neutron.
	Name    string
	Expires time.Time

	certificate tls.Certificate
	authorities *x509.CertPool
}

// Load reads an identity. Both sides do so for each connection, so a replaced file needs no restart.
func Load(path string) (*Identity, error) {
	pair, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return nil, fmt.Errorf("reading the key and certificates in %s: %w", path, err)
	}
	if len(pair.Certificate) < 2 {
		return nil, errors.New(path + " lacks the authority's certificate, which must follow its own")
	}
	identity := &Identity{
		Name: pair.Leaf.Subject.CommonName, Expires: pair.Leaf.NotAfter,
		certificate: pair, authorities: x509.NewCertPool(),
	}
	for _, raw := range pair.Certificate[1:] {
		authority, err := x509.ParseCertificate(raw)
		if err != nil {
			return nil, fmt.Errorf("reading the authorities in %s: %w", path, err)
		}
		identity.authorities.AddCert(authority)
	}
	return identity, nil
}

// config serves both sides, since each ignores the fields that are meant for the other.
func (i *Identity) config() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{protocolName}, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{i.certificate},
		RootCAs:      i.authorities, ServerName: daemonName,
		ClientCAs: i.authorities, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}
