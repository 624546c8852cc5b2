package haproxy

import (
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// versions are in order, spelled as Octavia and OpenSSL spell them. OpenSSL 3 no longer has SSLv3.
var versions = []string{"TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"}

const tls12, tls13 = 2, 3

// bindTLS returns a listener's options, and the versions within their range that it does not allow.
func (r *renderer) bindTLS(listenerID string, settings messages.ListenerSettings) (options string, skipped []string) {
	first := settings.Certificate // It is for clients that name no other.
	if first == "" && len(settings.SNI) > 0 {
		first = settings.SNI[0]
	}
	ids, list := []messages.SecretID{first}, []string{r.secret(first)}
	for _, id := range settings.SNI {
		if id != first {
			ids, list = append(ids, id), append(list, r.secret(id))
		}
	}
	file := r.file(messages.Secret(strings.Join(list, "\n")+"\n"), ".list")
	r.certificates[listenerID], r.masks = ids, append(r.masks, file, strconv.Itoa(len(ids)))
	options = " ssl crt-list " + file
	switch settings.ClientAuthentication {
	case "":
	case "OPTIONAL":
		options += " verify optional" + r.authority(settings.ClientCA, settings.ClientCRL)
	case "MANDATORY":
		options += " verify required" + r.authority(settings.ClientCA, settings.ClientCRL)
	default:
		r.refuse("this agent does not know the client authentication %.80q", settings.ClientAuthentication)
	}
	allowed := r.allowedVersions(settings.TLS)
	for version := allowed[0]; version < allowed[len(allowed)-1]; version++ {
		if !slices.Contains(allowed, version) {
			skipped = append(skipped, versions[version])
		}
	}
	return options + r.negotiation(settings.TLS, allowed) + r.alpn("alpn", settings.TLS.ALPN), skipped
}

func (r *renderer) serverTLS(settings messages.PoolSettings) string {
	options := " ssl verify none"
	if settings.CA != "" {
		options = " ssl verify required" + r.authority(settings.CA, settings.CRL)
	}
	if settings.Certificate != "" {
		options += " crt " + r.secret(settings.Certificate)
		r.pinned[settings.Certificate] = true
	}
	// A client can offer only a range of versions, so it offers the newest range that has no gap.
	allowed := r.allowedVersions(settings.TLS)
	for allowed[len(allowed)-1]-allowed[0] >= len(allowed) {
		allowed = allowed[1:]
	}
	return options + r.negotiation(settings.TLS, allowed)
}

func (r *renderer) authority(ca, crl messages.SecretID) string {
	if crl == "" {
		return " ca-file " + r.secret(ca)
	}
	return " ca-file " + r.secret(ca) + " crl-file " + r.secret(crl)
}

func (r *renderer) secret(id messages.SecretID) string {
	if !messages.ValidID(string(id)) {
		r.refuse("it lacks a certificate or an authority that its settings call for")
	}
	return SecretFile(id)
}

// allowedVersions returns at least one index into versions, in order.
func (r *renderer) allowedVersions(settings messages.TLS) (allowed []int) {
	older, suites := splitCiphers(settings.Ciphers)
	for i, name := range versions {
		listed := slices.Contains(settings.Versions, name) || len(settings.Versions) == 0 && i >= tls12
		// With no cipher named for an older version, OpenSSL would use its own, which the user did not list.
		if listed && (i == tls13 || len(older) > 0 || len(suites) == 0) {
			allowed = append(allowed, i)
		}
	}
	if len(allowed) == 0 {
		r.refuse("none of its TLS versions can be used with its ciphers")
		return []int{tls13}
	}
	return allowed
}

// splitCiphers is needed because OpenSSL takes the suites of TLS 1.3 in a list of their own.
func splitCiphers(list string) (older, suites []string) {
	for _, name := range strings.FieldsFunc(list, func(c rune) bool { return strings.ContainsRune(":, ", c) }) {
		if strings.HasPrefix(name, "TLS_") {
			suites = append(suites, name)
		} else {
			older = append(older, name)
		}
	}
	return older, suites
}

func (r *renderer) negotiation(settings messages.TLS, allowed []int) string {
	spell := func(version int) string { return []string{"TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3"}[version] }
	options := " ssl-min-ver " + spell(allowed[0]) + " ssl-max-ver " + spell(allowed[len(allowed)-1])
	if settings.Ciphers != "" && !consistsOf(settings.Ciphers, "_-+!@=.:, ") {
		r.refuse("%.80q is not a list of ciphers", settings.Ciphers)
	}
	older, suites := splitCiphers(settings.Ciphers)
	if allowed[0] < tls12 && !strings.Contains(settings.Ciphers, "@SECLEVEL") {
		if len(older) == 0 {
			older = []string{"DEFAULT"}
		}
		older = append(older, "@SECLEVEL=0") // At any other level, OpenSSL 3 refuses these versions.
	}
	if len(older) > 0 {
		options += " ciphers " + r.word(strings.Join(older, ":"))
	}
	if len(suites) > 0 {
		options += " ciphersuites " + r.word(strings.Join(suites, ":"))
	}
	return options
}

func (r *renderer) alpn(keyword string, protocols []string) string {
	if len(protocols) == 0 {
		return ""
	}
	if i := slices.IndexFunc(protocols, func(name string) bool { return !consistsOf(name, "/.-_") }); i >= 0 {
		r.refuse("%.80q is not the name of an application protocol", protocols[i])
	}
	return " " + keyword + " " + r.word(strings.Join(protocols, ","))
}
