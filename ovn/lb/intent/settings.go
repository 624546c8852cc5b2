package intent

import (
	"cmp"
	"slices"

	"ovnlb/messages"
)

// normalise applies the flavor, and drops the settings that nothing could carry out. A listener of the
// provider ovnlb keeps its own, since it may get a proxied pool later. The caller owns the slices.
func (intent *Intent) normalise() {
	offered := intent.Provider == messages.ProviderOVNLB
	for i := range intent.Listeners {
		switch listener := &intent.Listeners[i]; {
		case !offered:
			listener.Settings, listener.Policies = messages.ListenerSettings{}, nil
		case listener.Settings.Application == "":
			listener.Settings.Application = intent.PlainApplication(listener.Protocol)
		}
	}
	for i := range intent.Pools {
		switch pool := &intent.Pools[i]; {
		case !offered || !intent.WouldProxy(*pool):
			pool.Settings = messages.PoolSettings{}
		case pool.Protocol != messages.TCP:
			pool.Settings.Application = messages.ProxiedUDP
		default: // Octavia takes a timeout of persistence only for UDP and SCTP, and HAProxy needs none.
			pool.Settings.Application, pool.Persistence = cmp.Or(pool.Settings.Application, messages.ProxiedTCP), 0
		}
	}
	if !offered {
		intent.VIPSettings = messages.VIPSettings{}
	}
	intent.dropUnofferedChecks()
}

func updateListenerSettings(h messages.Header, stored *messages.ListenerSettings, given messages.ListenerSettings) {
	set(h, messages.FieldConnectionLimit, &stored.ConnectionLimit, given.ConnectionLimit)
	set(h, messages.FieldClientData, &stored.Timeouts.ClientData, given.Timeouts.ClientData)
	set(h, messages.FieldMemberConnect, &stored.Timeouts.MemberConnect, given.Timeouts.MemberConnect)
	set(h, messages.FieldMemberData, &stored.Timeouts.MemberData, given.Timeouts.MemberData)
	set(h, messages.FieldTCPInspect, &stored.Timeouts.TCPInspect, given.Timeouts.TCPInspect)
	set(h, messages.FieldHeaders, &stored.Headers, given.Headers)
	set(h, messages.FieldCertificate, &stored.Certificate, given.Certificate)
	set(h, messages.FieldSNI, &stored.SNI, given.SNI)
	set(h, messages.FieldClientAuthentication, &stored.ClientAuthentication, given.ClientAuthentication)
	set(h, messages.FieldClientCA, &stored.ClientCA, given.ClientCA)
	set(h, messages.FieldClientCRL, &stored.ClientCRL, given.ClientCRL)
	set(h, messages.FieldHSTSMaxAge, &stored.HSTS.MaxAge, given.HSTS.MaxAge)
	set(h, messages.FieldHSTSSubdomains, &stored.HSTS.Subdomains, given.HSTS.Subdomains)
	set(h, messages.FieldHSTSPreload, &stored.HSTS.Preload, given.HSTS.Preload)
	updateTLS(h, &stored.TLS, given.TLS)
}

func updatePoolSettings(h messages.Header, stored *messages.PoolSettings, given messages.PoolSettings) {
	set(h, messages.FieldPersistence, &stored.Persistence, given.Persistence)
	set(h, messages.FieldPersistence, &stored.Cookie, given.Cookie)
	set(h, messages.FieldPersistence, &stored.Granularity, given.Granularity)
	set(h, messages.FieldEncrypted, &stored.Encrypted, given.Encrypted)
	set(h, messages.FieldPoolCertificate, &stored.Certificate, given.Certificate)
	set(h, messages.FieldPoolCA, &stored.CA, given.CA)
	set(h, messages.FieldPoolCRL, &stored.CRL, given.CRL)
	updateTLS(h, &stored.TLS, given.TLS)
}

func updateTLS(h messages.Header, stored *messages.TLS, given messages.TLS) {
	set(h, messages.FieldCiphers, &stored.Ciphers, given.Ciphers)
	set(h, messages.FieldTLSVersions, &stored.Versions, given.Versions)
	set(h, messages.FieldALPN, &stored.ALPN, given.ALPN)
}

// HasUnread reports whether a request has named a secret without handing it over, or may have changed the VIP's groups.
func (intent Intent) HasUnread() bool {
	unread := func(ids []messages.SecretID) bool { return slices.Contains(ids, messages.SecretUnread) }
	return intent.Provider == messages.ProviderOVNLB &&
		(intent.VIPSettings.Unread || slices.ContainsFunc(intent.Listeners, func(l messages.Listener) bool { return unread(l.Settings.SecretIDs()) }) ||
			slices.ContainsFunc(intent.Pools, func(p messages.Pool) bool { return unread(p.Settings.SecretIDs()) }))
}
