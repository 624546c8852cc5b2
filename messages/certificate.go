package messages

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"
)

// MaxCertificateNames bounds the names that are kept of one certificate.
const MaxCertificateNames = 100

// Certificate is the part of a secret that anyone may know.
type Certificate struct {
	ID SecretID `json:"id"`
	// Names are the host names and addresses that it is valid for, or else its subject. A CRL has its issuer's.
	Names []string `json:"names,omitempty"`
	// Expires is zero if the secret cannot be read. For a CRL it is the next update, after which HAProxy refuses every peer.
	Expires time.Time `json:"expires,omitzero"`
}

// Describe tells of the certificate that belongs to the secret's key. Of several authorities or CRLs, it tells of
// the one that expires first.
func (s Secret) Describe() Certificate {
	described := Certificate{ID: s.ID()}
	for block, rest := pem.Decode([]byte(s)); block != nil; block, rest = pem.Decode(rest) {
		names, expires := readPublic(block)
		if !expires.IsZero() && (described.Expires.IsZero() || expires.Before(described.Expires)) {
			described.Names, described.Expires = names[:min(len(names), MaxCertificateNames)], expires.UTC()
		}
		if block.Type == "CERTIFICATE" && strings.Contains(string(s), "PRIVATE KEY-----") {
			break // The rest is its chain.
		}
	}
	return described
}

func readPublic(block *pem.Block) (names []string, expires time.Time) {
	if block.Type == "X509 CRL" {
		if list, err := x509.ParseRevocationList(block.Bytes); err == nil {
			return []string{list.Issuer.String()}, list.NextUpdate
		}
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, time.Time{}
	}
	names = slices.Clone(certificate.DNSNames)
	for _, address := range certificate.IPAddresses {
		names = append(names, address.String())
	}
	if len(names) == 0 && certificate.Subject.CommonName != "" {
		names = []string{certificate.Subject.CommonName}
	} else if len(names) == 0 {
		names = []string{certificate.Subject.String()}
	}
	return names, certificate.NotAfter
}

// Covers reports whether the certificate is valid for a host name in lower case.
func (c Certificate) Covers(host string) bool {
	_, domain, _ := strings.Cut(host, ".")
	return slices.ContainsFunc(c.Names, func(name string) bool {
		return strings.EqualFold(name, host) || domain != "" && strings.EqualFold(name, "*."+domain)
	})
}
