package ovsdb

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

const dialTimeout = 5 * time.Second

// Credentials name the PEM files for ssl: endpoints. They are read at each connection, so
// renewed certificates need no restart.
type Credentials struct {
	PrivateKey  string
	Certificate string
	CACert      string
}

func dial(ctx context.Context, endpoint string, credentials Credentials) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch scheme, address, _ := strings.Cut(endpoint, ":"); scheme {
	case "unix":
		return new(net.Dialer).DialContext(ctx, scheme, address)
	case "tcp":
		return new(net.Dialer).DialContext(ctx, scheme, hostPort(address))
	case "ssl":
		config, err := credentials.load()
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", hostPort(address))
	}
	return nil, errors.New("an endpoint must be unix:PATH, tcp:HOST:PORT or ssl:HOST:PORT")
}

// hostPort splits at the last colon, as python-ovs does, so an IPv6 address needs no brackets.
func hostPort(address string) string {
	colon := strings.LastIndexByte(address, ':')
	if colon < 0 {
		return address
	}
	return net.JoinHostPort(strings.Trim(address[:colon], "[]"), address[colon+1:])
}

// load trusts whoever the CA has signed, as Open vSwitch does: its certificates name no hosts.
func (c Credentials) load() (*tls.Config, error) {
	if c.PrivateKey == "" || c.Certificate == "" || c.CACert == "" {
		return nil, errors.New("ssl: needs a private key, a certificate and a CA certificate")
	}
	identity, err := tls.LoadX509KeyPair(c.Certificate, c.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("certificate and private key: %w", err)
	}
	authority, err := os.ReadFile(c.CACert)
	if err != nil {
		return nil, fmt.Errorf("CA certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("CA certificate: %s holds no PEM certificate", c.CACert)
	}
	return &tls.Config{
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &identity, nil },
		InsecureSkipVerify:   true, // replaced by VerifyConnection
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{
				Roots:         roots,
				Intermediates: x509.NewCertPool(),
				KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
			}
			for _, link := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(link)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		},
	}, nil
}
