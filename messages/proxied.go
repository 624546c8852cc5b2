package messages

import (
	"cmp"
	"net/netip"
	"slices"
)

// Application is a protocol that needs a proxy, spelled as Octavia spells it.
type Application string

const (
	HTTP            Application = "HTTP"
	TerminatedHTTPS Application = "TERMINATED_HTTPS"
	ProxyV1         Application = "PROXY"
	ProxyV2         Application = "PROXYV2"
	// ProxiedTCP stands for TCP and HTTPS in a load balancer that does not keep them in OVN.
	ProxiedTCP Application = "TCP"
	// ProxiedUDP stands for UDP and SCTP likewise. The kernel forwards those, and not HAProxy.
	ProxiedUDP Application = "UDP"
	Prometheus Application = "PROMETHEUS"
)

// ListenerSettings are those of a listener that only a proxy can carry out.
type ListenerSettings struct {
	// Application is empty for a listener that needs a proxy only if its pool does.
	Application Application `json:"application,omitzero"`
	// ConnectionLimit is zero for none.
	ConnectionLimit int      `json:"connection_limit,omitzero"`
	Timeouts        Timeouts `json:"timeouts,omitzero"`
	// Headers lists, in order, those of InsertableHeaders that are added to requests.
	Headers []string `json:"headers,omitempty"`

	Certificate SecretID   `json:"certificate,omitzero"`
	SNI         []SecretID `json:"sni,omitempty"`
	// ClientAuthentication is OPTIONAL, MANDATORY, or empty for none.
	ClientAuthentication string   `json:"client_authentication,omitzero"`
	ClientCA             SecretID `json:"client_ca,omitzero"`
	ClientCRL            SecretID `json:"client_crl,omitzero"`
	TLS                  TLS      `json:"tls,omitzero"`
	HSTS                 HSTS     `json:"hsts,omitzero"`
}

// minShare is the smallest part of a limit that one proxy gets. OVN spreads connections by chance, so with smaller
// parts clients would wait at one proxy while the load balancer is well below its limit.
const minShare = 500

// SplitLimit says how many of the proxies in service take the listener's connections, and how many each may have.
// The others stand by. Without a limit all of them serve, and the share is zero.
func (s ListenerSettings) SplitLimit(inService int) (proxies, share int) {
	if s.ConnectionLimit <= 0 {
		return inService, 0
	}
	proxies = max(1, min(inService, s.ConnectionLimit/minShare))
	return proxies, s.ConnectionLimit / proxies
}

// InsertableHeaders are the keys that insert_headers may have.
var InsertableHeaders = []string{
	"X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto",
	"X-SSL-Client-CN", "X-SSL-Client-DN", "X-SSL-Client-Has-Cert", "X-SSL-Client-Not-After",
	"X-SSL-Client-Not-Before", "X-SSL-Client-SHA1", "X-SSL-Client-Verify", "X-SSL-Issuer",
}

// Timeouts are in milliseconds. Zero stands for the default.
type Timeouts struct {
	ClientData    int `json:"client_data,omitzero"`
	MemberConnect int `json:"member_connect,omitzero"`
	MemberData    int `json:"member_data,omitzero"`
	TCPInspect    int `json:"tcp_inspect,omitzero"`
}

// Or replaces each zero.
func (t Timeouts) Or(defaults Timeouts) Timeouts {
	return Timeouts{
		cmp.Or(t.ClientData, defaults.ClientData), cmp.Or(t.MemberConnect, defaults.MemberConnect),
		cmp.Or(t.MemberData, defaults.MemberData), cmp.Or(t.TCPInspect, defaults.TCPInspect),
	}
}

// DefaultTimeouts are Octavia's, unless its operator has changed them.
var DefaultTimeouts = Timeouts{ClientData: 50_000, MemberConnect: 5_000, MemberData: 50_000}

// TLS holds what the user typed. An empty field leaves the choice to HAProxy.
type TLS struct {
	// Ciphers is a list in OpenSSL's format, which may mix in the suites of TLS 1.3.
	Ciphers string `json:"ciphers,omitzero"`
	// Versions are spelled as in "TLSv1.2".
	Versions []string `json:"versions,omitempty"`
	ALPN     []string `json:"alpn,omitempty"`
}

type HSTS struct {
	// MaxAge is nil if no header is sent.
	MaxAge     *int `json:"max_age,omitzero"`
	Subdomains bool `json:"subdomains,omitzero"`
	Preload    bool `json:"preload,omitzero"`
}

// Persistence is a type of session persistence, spelled as Octavia spells it.
type Persistence string

const (
	BySourceIP   Persistence = "SOURCE_IP"
	ByHTTPCookie Persistence = "HTTP_COOKIE"
	ByAppCookie  Persistence = "APP_COOKIE"
)

// PoolSettings are those of a pool that only a proxy can carry out.
type PoolSettings struct {
	// Application is empty for a pool that OVN balances by itself.
	Application Application `json:"application,omitzero"`
	Persistence Persistence `json:"persistence,omitzero"`
	// Cookie is the name of the application's cookie.
	Cookie string `json:"cookie,omitzero"`
	// Granularity is a netmask. The clients of its family that agree under it count as one for persistence.
	Granularity netip.Addr `json:"granularity,omitzero"`

	// Encrypted means that the proxy speaks TLS to the members. It verifies them if there is a CA.
	Encrypted   bool     `json:"encrypted,omitzero"`
	Certificate SecretID `json:"certificate,omitzero"`
	CA          SecretID `json:"ca,omitzero"`
	CRL         SecretID `json:"crl,omitzero"`
	TLS         TLS      `json:"tls,omitzero"`
}

// Action is what an L7 policy does to a request, spelled as Octavia spells it.
type Action string

const (
	Reject         Action = "REJECT"
	RedirectToPool Action = "REDIRECT_TO_POOL"
	RedirectToURL  Action = "REDIRECT_TO_URL"
	RedirectPrefix Action = "REDIRECT_PREFIX"
)

// Policy is an L7 policy. It applies to a request that matches all its enabled rules, if it has any.
type Policy struct {
	ID       string `json:"id"`
	Disabled bool   `json:"disabled,omitzero"`
	Action   Action `json:"action"`
	// PoolID is set for RedirectToPool, and URL and Code for the two other redirections.
	PoolID string `json:"pool_id,omitzero"`
	URL    string `json:"url,omitzero"`
	Code   int    `json:"code,omitzero"`
	Rules  []Rule `json:"rules,omitempty"`
}

// Rule is an L7 rule. Its type and comparison are spelled as Octavia spells them.
type Rule struct {
	ID       string `json:"id"`
	Disabled bool   `json:"disabled,omitzero"`
	Type     string `json:"type"`
	Compare  string `json:"compare"`
	Key      string `json:"key,omitzero"`
	Value    string `json:"value"`
	Invert   bool   `json:"invert,omitzero"`
}

var (
	RuleTypes = []string{
		"COOKIE", "FILE_TYPE", "HEADER", "HOST_NAME", "PATH", "SSL_CONN_HAS_CERT", "SSL_DN_FIELD", "SSL_VERIFY_RESULT",
	}
	RuleComparisons = []string{"CONTAINS", "ENDS_WITH", "EQUAL_TO", "REGEX", "STARTS_WITH"}
)

// Policy returns the policy with that id, or nil.
func (l Listener) Policy(id string) *Policy {
	if i := slices.IndexFunc(l.Policies, func(p Policy) bool { return p.ID == id }); i >= 0 {
		return &l.Policies[i]
	}
	return nil
}

// InForce reports whether the policy can apply to any request.
func (p Policy) InForce() bool {
	return !p.Disabled && slices.ContainsFunc(p.Rules, func(r Rule) bool { return !r.Disabled })
}

// Uses reports whether the pool is the listener's default, or that of one of its policies.
func (l Listener) Uses(poolID string) bool {
	return l.PoolID == poolID || slices.ContainsFunc(l.Policies, func(p Policy) bool { return p.PoolID == poolID })
}

// Proxied reports whether the pool's traffic comes from the load balancer's proxies.
func (p Pool) Proxied() bool { return p.Settings.Application != "" }

// ProxiedByDefault returns the load balancer with all that its flavor leaves open given to the proxies.
func (lb LoadBalancer) ProxiedByDefault() LoadBalancer {
	lb.ProxyTCP, lb.ProxyUDP = !lb.DirectTCP, !lb.DirectUDP
	return lb
}

// WouldProxy reports whether a pool would be proxied under this load balancer's flavor.
func (lb LoadBalancer) WouldProxy(pool Pool) bool {
	return pool.Proxied() || lb.PlainApplication(pool.Protocol) != ""
}

// PlainApplication is what the flavor makes of a listener or a pool of that protocol. It is empty if OVN serves it.
func (lb LoadBalancer) PlainApplication(protocol Protocol) Application {
	switch {
	case protocol == TCP && lb.ProxyTCP:
		return ProxiedTCP
	case protocol != TCP && lb.ProxyUDP:
		return ProxiedUDP
	}
	return ""
}

// Forwarded reports whether a proxy's kernel serves the listener.
func (l Listener) Forwarded() bool { return l.Settings.Application == ProxiedUDP }

// Forwarded is the same for a pool.
func (p Pool) Forwarded() bool { return p.Settings.Application == ProxiedUDP }

// DirectListeners returns those whose traffic OVN sends straight to the members.
func (lb LoadBalancer) DirectListeners() []Listener {
	return slices.DeleteFunc(slices.Clone(lb.Listeners), func(l Listener) bool { return l.PoolID == "" || lb.Proxies(l) })
}

// Proxies reports whether one of the load balancer's listeners is served by its proxies.
func (lb LoadBalancer) Proxies(listener Listener) bool {
	if listener.Settings.Application != "" || len(listener.Policies) > 0 {
		return true
	}
	pool := lb.Pool(listener.PoolID)
	return pool != nil && pool.Proxied()
}

// NeedsProxies reports whether any listener is. A disabled one counts, so that it can return at once.
func (lb LoadBalancer) NeedsProxies() bool {
	return lb.Provider == ProviderOVNLB && slices.ContainsFunc(lb.Listeners, lb.Proxies)
}
