package haproxy

import (
	"cmp"
	"fmt"
	"slices"

	"ovnlb/messages"
)

func (r *renderer) listener(listener messages.Listener) {
	r.begin(messages.KindListener, listener.ID)
	settings, timeouts, use := listener.Settings, r.timeouts(listener), r.usage(listener, listener.PoolID)
	if listener.Port == 0 || listener.Port == r.proxy.HealthPort || listener.Port == r.proxy.PeerPort {
		r.refuse("the proxy cannot listen on port %d", listener.Port)
	}
	r.section("frontend %s", listener.ID)
	r.line("mode %s", use.mode())
	r.logs(listener)
	options, skipped := "", []string(nil)
	switch settings.Application {
	case messages.TerminatedHTTPS:
		options, skipped = r.bindTLS(listener.ID, settings)
	case "", messages.HTTP, messages.ProxiedTCP, messages.Prometheus:
	default:
		r.refuse("this agent does not know the protocol %.80q", settings.Application)
	}
	for _, front := range r.proxy.Fronts() {
		for _, address := range front.Destinations() {
			r.line("bind %s name %s%s", endpoint(address, listener.Port), family(address), options)
		}
	}
	_, share := settings.SplitLimit(r.proxy.InService)
	r.Shares[listener.ID] = min(cmp.Or(share, r.limits.Connections), r.connections())
	r.changeable("maxconn %d", r.Shares[listener.ID])
	// The default is the connection limit. A queue that short would fill, and OVN's checks would then fail.
	r.line("backlog 4096")
	r.line("timeout client %s", milliseconds(timeouts.ClientData))
	if timeouts.TCPInspect > 0 {
		r.line("tcp-request inspect-delay %s", milliseconds(timeouts.TCPInspect))
	}
	for _, front := range r.proxy.Fronts() {
		r.admit(listener, front)
	}
	for _, version := range skipped {
		r.line("tcp-request session reject if { ssl_fc_protocol -m str %s }", version)
	}
	if use.http {
		r.http(listener)
	}
	if exports(listener) {
		r.line("default_backend %s", metricsBackend)
	} else if backend := r.backend(listener.PoolID, listener); backend != "" {
		r.line("default_backend %s", backend)
	}
}

// timeouts fills in the defaults. A record from an agent of 0.1.0 lacks the operator's.
func (r *renderer) timeouts(listener messages.Listener) messages.Timeouts {
	return listener.Settings.Timeouts.Or(r.proxy.DefaultTimeouts).Or(messages.DefaultTimeouts)
}

// admit enforces the allowed ranges here too, because a neighbour can dial the proxy's own address.
// It keeps the families apart, since HAProxy would take ::/0 to hold every IPv4 client.
func (r *renderer) admit(listener messages.Listener, front messages.ProxyPort) {
	name := family(front.Address.Addr())
	arrived := fmt.Sprintf("{ so_name -m str %s }", name)
	if len(listener.AllowedCIDRs) > 0 {
		exception := ""
		for _, allowed := range listener.AllowedCIDRs {
			if family(allowed.Addr()) == name {
				r.line("acl allowed_%s src %s", name, allowed.Masked())
				exception = " !allowed_" + name
			}
		}
		r.line("tcp-request connection reject if %s%s", arrived, exception)
	}
	if len(front.Held) == 0 { // A PROXY header then names the address that the client dialled.
		r.line("tcp-request connection set-dst %s(%s) if %s", family(front.VIP), front.VIP.WithZone(""), arrived)
	}
}

func (r *renderer) http(listener messages.Listener) {
	r.policies(listener)
	r.begin(messages.KindListener, listener.ID)
	// Members that believe these headers may be reached through any listener. Many servers read _ as -.
	r.line("http-request del-header %s -m reg", r.word("^x[-_]ssl[-_](client[-_]|issuer$)"))
	for _, header := range listener.Settings.Headers {
		r.insert(header, listener)
	}
	if hsts := listener.Settings.HSTS; hsts.MaxAge != nil {
		value := fmt.Sprint("max-age=", *hsts.MaxAge)
		if hsts.Subdomains {
			value += "; includeSubDomains"
		}
		if hsts.Preload {
			value += "; preload"
		}
		r.line("http-after-response set-header Strict-Transport-Security %s", r.word(value))
	}
	if slices.ContainsFunc(listener.Policies, messages.Policy.InForce) {
		r.line("use_backend %%[var(txn.backend)] if routed")
	}
}

// oneLine keeps a name in a client's certificate from starting a header of its own.
const oneLine = ",regsub('[[:cntrl:]]','?',g)"

// certificateHeaders has the expression for each header about the client's certificate. Applications expect
// the amphora's values. Its template asks for quotes around most of them, but HAProxy adds none in a header.
var certificateHeaders = map[string]string{
	"X-SSL-Client-CN":         "ssl_c_s_dn(CN)" + oneLine,
	"X-SSL-Client-DN":         "ssl_c_s_dn" + oneLine,
	"X-SSL-Issuer":            "ssl_c_i_dn" + oneLine,
	"X-SSL-Client-Has-Cert":   "ssl_c_used",
	"X-SSL-Client-Not-After":  "ssl_c_notafter",
	"X-SSL-Client-Not-Before": "ssl_c_notbefore",
	"X-SSL-Client-SHA1":       "ssl_c_sha1,hex",
	"X-SSL-Client-Verify":     "ssl_c_verify",
}

func (r *renderer) insert(header string, listener messages.Listener) {
	switch header {
	case "X-Forwarded-For":
		r.line("option forwardfor")
	case "X-Forwarded-Port":
		r.line("http-request set-header %s %d", header, listener.Port)
	case "X-Forwarded-Proto":
		scheme := "http"
		if listener.Settings.Application == messages.TerminatedHTTPS {
			scheme = "https"
		}
		r.line("http-request set-header %s %s", header, scheme)
	default:
		expression, known := certificateHeaders[header]
		if !known {
			r.refuse("this agent cannot insert the header %.80q", header)
			return
		}
		r.line("http-request set-header %s %s", header, r.word("%["+expression+"]"))
	}
}
