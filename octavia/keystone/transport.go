package keystone

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"

	"ovnlb/octavia/config"
)

const idleConnectionsPerHost = 32

func newHTTPClient(s config.Service) (http.Client, error) {
	settings, err := tlsSettings(s)
	if err != nil {
		return http.Client{}, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = settings
	transport.MaxIdleConnsPerHost = idleConnectionsPerHost
	return http.Client{Transport: transport, Timeout: s.Timeout}, nil
}

func tlsSettings(s config.Service) (*tls.Config, error) {
	settings := &tls.Config{InsecureSkipVerify: s.Insecure}
	if len(s.CAFiles) > 0 && !s.Insecure {
		settings.RootCAs = x509.NewCertPool()
		if s.SystemCAs {
			if system, err := x509.SystemCertPool(); err == nil {
				settings.RootCAs = system
			}
		}
		for _, path := range s.CAFiles {
			pem, err := os.ReadFile(path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.Origin("cafile"), err)
			}
			if !settings.RootCAs.AppendCertsFromPEM(pem) {
				return nil, fmt.Errorf("%s: %s holds no PEM certificate", s.Origin("cafile"), path)
			}
		}
	}
	if s.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.CertFile, cmp.Or(s.KeyFile, s.CertFile))
		if err != nil {
			return nil, fmt.Errorf("%s and keyfile: %w", s.Origin("certfile"), err)
		}
		settings.Certificates = []tls.Certificate{certificate}
	}
	return settings, nil
}

func isUntrusted(err error) bool {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	return untrusted
}
