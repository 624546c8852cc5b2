package models

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

const (
	// maxCiphers is the length of Octavia's column.
	maxCiphers = 2048
	maxSNI     = 500
	// maxChoices bounds the lists of TLS versions and ALPN protocols, of which Octavia knows five and three.
	maxChoices = 16
)

// ListenerSettings are the fields of a listener that only a proxy can carry out.
type ListenerSettings struct {
	ConnectionLimit int     `json:"connection_limit"`
	ClientData      *int    `json:"timeout_client_data"`
	MemberConnect   *int    `json:"timeout_member_connect"`
	MemberData      *int    `json:"timeout_member_data"`
	TCPInspect      int     `json:"timeout_tcp_inspect"`
	Headers         Headers `json:"insert_headers"`

	CertificateRef       string   `json:"default_tls_container_ref"`
	SNIRefs              []string `json:"sni_container_refs"`
	ClientAuthentication string   `json:"client_authentication"`
	ClientCARef          string   `json:"client_ca_tls_container_ref"`
	ClientCRLRef         string   `json:"client_crl_container_ref"`
	ListenerSecrets
	TLS

	HSTSMaxAge     *int `json:"hsts_max_age"`
	HSTSSubdomains bool `json:"hsts_include_subdomains"`
	HSTSPreload    bool `json:"hsts_preload"`
}

// Headers has "true" or "false", in any case, for each header that the user has named.
type Headers map[string]any

// UnmarshalJSONFrom replaces instead of merging, as Octavia does.
func (m *Headers) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	*m = nil
	return json.UnmarshalDecode(in, (*map[string]any)(m))
}

// PoolSettings are the same for a pool.
type PoolSettings struct {
	TLSEnabled     bool   `json:"tls_enabled"`
	CertificateRef string `json:"tls_container_ref"`
	CARef          string `json:"ca_tls_container_ref"`
	CRLRef         string `json:"crl_container_ref"`
	PoolSecrets
	TLS
}

type TLS struct {
	Ciphers  string   `json:"tls_ciphers"`
	Versions []string `json:"tls_versions"`
	ALPN     []string `json:"alpn_protocols"`
}

func (m ListenerSettings) convert(application messages.Application) (messages.ListenerSettings, error) {
	defaults := messages.DefaultTimeouts
	s := messages.ListenerSettings{
		Application: application, ConnectionLimit: max(m.ConnectionLimit, 0),
		Timeouts: messages.Timeouts{
			ClientData:    *cmp.Or(m.ClientData, &defaults.ClientData),
			MemberConnect: *cmp.Or(m.MemberConnect, &defaults.MemberConnect),
			MemberData:    *cmp.Or(m.MemberData, &defaults.MemberData),
			TCPInspect:    m.TCPInspect,
		},
		Certificate: identify(m.CertificateRef, m.Certificate.bundle()), SNI: m.sniIDs(),
		ClientCA: identify(m.ClientCARef, m.ClientCA), ClientCRL: identify(m.ClientCRLRef, m.ClientCRL),
		HSTS: messages.HSTS{MaxAge: m.HSTSMaxAge, Subdomains: m.HSTSSubdomains, Preload: m.HSTSPreload},
	}
	if m.ClientAuthentication != "NONE" {
		s.ClientAuthentication = m.ClientAuthentication
	}
	var headerErr, tlsErr error
	s.Headers, headerErr = m.Headers.convert()
	s.TLS, tlsErr = m.TLS.convert()
	return s, cmp.Or(headerErr, tlsErr,
		oneOf("client_authentication", s.ClientAuthentication, "", "OPTIONAL", "MANDATORY"),
		AtMost("sni_container_refs", len(m.SNIRefs), maxSNI),
		between("timeout_client_data", s.Timeouts.ClientData, 0, math.MaxInt32),
		between("timeout_member_connect", s.Timeouts.MemberConnect, 0, math.MaxInt32),
		between("timeout_member_data", s.Timeouts.MemberData, 0, math.MaxInt32),
		between("timeout_tcp_inspect", s.Timeouts.TCPInspect, 0, math.MaxInt32))
}

// sniIDs sorts them, because a call and the get socket do not list them in the same order.
func (m ListenerSettings) sniIDs() (ids []messages.SecretID) {
	if len(m.SNI) != len(m.SNIRefs) && len(m.SNIRefs) > 0 {
		return []messages.SecretID{messages.SecretUnread}
	}
	for i, ref := range m.SNIRefs {
		ids = append(ids, identify(ref, m.SNI[i].bundle()))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (m Headers) convert() (names []string, err error) {
	for name, value := range m {
		if strings.EqualFold(fmt.Sprint(value), "true") {
			names, err = append(names, name), cmp.Or(err, oneOf("insert_headers", name, messages.InsertableHeaders...))
		}
	}
	slices.Sort(names)
	return names, err
}

func (m PoolSettings) convert(application messages.Application, persistence Persistence) (messages.PoolSettings, error) {
	s := messages.PoolSettings{
		Application: application, Persistence: messages.Persistence(Clip(persistence.Type)), Encrypted: m.TLSEnabled,
		Certificate: identify(m.CertificateRef, m.Certificate.bundle()),
		CA:          identify(m.CARef, m.CA), CRL: identify(m.CRLRef, m.CRL),
	}
	if s.Persistence == messages.ByAppCookie {
		s.Cookie = Clip(persistence.Cookie)
	}
	var tlsErr, maskErr error
	s.TLS, tlsErr = m.TLS.convert()
	s.Granularity, maskErr = persistence.mask()
	return s, cmp.Or(tlsErr, maskErr)
}

func (m TLS) convert() (messages.TLS, error) {
	return messages.TLS(m), cmp.Or(AtMost("characters in tls_ciphers", len(m.Ciphers), maxCiphers),
		AtMost("tls_versions", len(m.Versions), maxChoices), AtMost("alpn_protocols", len(m.ALPN), maxChoices))
}

func oneOf[T ~string](field string, value T, known ...T) error {
	if !slices.Contains(known, value) {
		return messages.Unsupported("this provider does not support %s %.40q", field, value)
	}
	return nil
}
