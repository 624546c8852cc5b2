package haproxy

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"ovnlb/messages"
)

// usage is what a listener decides about its pools. HAProxy keeps these settings in the backend, so a
// pool has one backend for each usage. They share the pool's checks and its persistence.
type usage struct {
	http bool
	// describesTLS means that the PROXY header tells of the TLS that the listener has ended.
	describesTLS              bool
	memberConnect, memberData int
}

func (u usage) mode() string {
	if u.http {
		return "http"
	}
	return "tcp"
}

func (r *renderer) usage(listener messages.Listener, poolID string) usage {
	speaks := func(poolID string, application messages.Application) bool {
		pool := r.enabledPool(poolID)
		return pool != nil && pool.Settings.Application == application
	}
	endsTLS, timeouts := listener.Settings.Application == messages.TerminatedHTTPS, r.timeouts(listener)
	return usage{
		http: endsTLS || exports(listener) || listener.Settings.Application == messages.HTTP || speaks(listener.PoolID, messages.HTTP) ||
			slices.ContainsFunc(listener.Policies, messages.Policy.InForce),
		describesTLS:  endsTLS && speaks(poolID, messages.ProxyV2),
		memberConnect: timeouts.MemberConnect, memberData: timeouts.MemberData,
	}
}

func (r *renderer) enabledPool(id string) *messages.Pool {
	if i := slices.IndexFunc(r.proxy.Pools, func(p messages.Pool) bool { return p.ID == id && !p.Disabled }); i >= 0 {
		return &r.proxy.Pools[i]
	}
	return nil
}

func (r *renderer) usages(poolID string) (all []usage) {
	leadsHere := func(p messages.Policy) bool { return p.PoolID == poolID && p.InForce() }
	for _, listener := range r.proxy.Listeners {
		uses := listener.PoolID == poolID || slices.ContainsFunc(listener.Policies, leadsHere)
		if uses && !slices.Contains(all, r.usage(listener, poolID)) {
			all = append(all, r.usage(listener, poolID))
		}
	}
	return all
}

// backend names the one through which a listener reaches a pool. It is empty if the pool is not served.
func (r *renderer) backend(poolID string, listener messages.Listener) string {
	if r.enabledPool(poolID) == nil {
		return ""
	}
	return backendName(poolID, slices.Index(r.usages(poolID), r.usage(listener, poolID)))
}

func backendName(poolID string, index int) string {
	if index == 0 {
		return poolID
	}
	return fmt.Sprintf("%s_%d", poolID, index+1)
}

// server is an enabled member, with the number and the weight that HAProxy knows it by.
type server struct {
	messages.Member
	number uint32
	weight int
}

func (r *renderer) pool(pool messages.Pool) {
	servers := r.serversOf(pool)
	r.begin(messages.KindPool, pool.ID)
	usages := r.usages(pool.ID)
	if len(usages) == 0 { // A fault in the pool then shows now, and not when a listener first uses it.
		usages = []usage{r.usage(messages.Listener{Settings: messages.ListenerSettings{Application: messages.HTTP}}, pool.ID)}
	}
	for i, use := range usages {
		r.poolBackend(backendName(pool.ID, i), pool, use, servers)
	}
	r.table(pool)
	if pool.Monitored() {
		r.separateChecks(pool, servers)
	}
}

func (r *renderer) poolBackend(name string, pool messages.Pool, use usage, servers []server) {
	r.section("backend %s", name)
	r.line("mode %s", use.mode())
	r.line("timeout connect %s", milliseconds(use.memberConnect))
	r.line("timeout server %s", milliseconds(use.memberData))
	r.line("option allbackups")
	r.balance(pool.Algorithm)
	r.persist(pool, use)
	if pool.Monitored() && !pinged(pool) {
		r.checkRules(pool, !pool.Settings.Encrypted)
	}
	transport := r.proxyHeader(pool, use)
	if pool.Settings.Encrypted {
		transport += r.serverTLS(pool.Settings) + " sni ssl_fc_sni"
		if use.http { // Otherwise the client's bytes pass unchanged, whatever the member would agree to.
			transport += r.alpn("alpn", pool.Settings.TLS.ALPN)
		}
		// HAProxy tries TLS settings, and loads their files, only for a server that is there from the start.
		r.line("server _none %s disabled%s", endpoint(r.proxy.Fronts()[0].VIP, 1), transport)
	}
	for _, s := range servers {
		options := fmt.Sprintf("%s id %d%s%s", endpoint(s.Address, s.Port), s.number, transport, r.serverOptions(pool, s, name, use))
		if checkedApart(pool, s.Member) { // A server that is added to a running worker cannot be tracked.
			r.line("server %s %s weight %d", s.ID, options, s.weight)
			continue
		}
		r.changeable("server %s %s weight %d", s.ID, options, s.weight)
		r.servers[ServerKey{name, s.ID}] = serverLine{options, s.weight, pool.Monitored() && !pinged(pool)}
	}
}

func (r *renderer) serverOptions(pool messages.Pool, s server, backend string, use usage) (options string) {
	if s.Backup {
		options += " backup"
	}
	if pool.Settings.Persistence == messages.ByHTTPCookie && use.http {
		options += " cookie " + s.ID
	}
	switch {
	case !pool.Monitored():
	case checkedApart(pool, s.Member):
		options += " track " + checksBackend(pool) + "/" + s.ID
	default:
		r.follow(pool, s, backend, use.http && pool.Settings.Encrypted && pool.Settings.CA != "")
		if !pinged(pool) {
			options += r.checkOptions(pool, s.Member)
		}
	}
	return options
}

// serversOf derives each number from the member's id. Hashing goes by those numbers, so both proxies
// choose alike, and a member that comes or goes moves only its own share of the clients.
func (r *renderer) serversOf(pool messages.Pool) (all []server) {
	const maxWeight, numbers = 256, 1<<20 - 1 // HAProxy's hash ignores a number's higher bits.
	heaviest := 1
	for _, member := range pool.Members {
		if member.Disabled {
			continue
		}
		r.begin(messages.KindMember, member.ID)
		if !member.Address.IsValid() || member.Port == 0 || member.Weight < 0 || member.Weight > maxWeight {
			r.refuse("its address, port or weight is out of range")
		}
		all, heaviest = append(all, server{Member: member}), max(heaviest, member.Weight)
	}
	scale := 1
	if pool.Algorithm == messages.SourceIP || pool.Algorithm == messages.SourceIPPort {
		// A weight of 1 gets only 16 points on the ring of hashes, which shares the clients out unevenly.
		scale = min(8, maxWeight/heaviest)
	}
	slices.SortFunc(all, func(a, b server) int { return strings.Compare(a.ID, b.ID) })
	taken := map[uint32]bool{}
	for i := range all {
		number := crc32.ChecksumIEEE([]byte(all[i].ID))%numbers + 1
		for taken[number] {
			number = number%numbers + 1
		}
		taken[number], all[i].number, all[i].weight = true, number, all[i].Weight*scale
	}
	return all
}

func (r *renderer) balance(algorithm messages.Algorithm) {
	switch algorithm {
	case messages.RoundRobin:
		r.line("balance roundrobin")
	case messages.LeastConnections:
		r.line("balance leastconn")
	case messages.SourceIP:
		r.line("balance source")
		r.line("hash-type consistent")
	case messages.SourceIPPort:
		r.line("tcp-request content set-var(sess.port) src_port")
		r.line("balance hash src,concat(:,sess.port)")
		r.line("hash-type consistent")
	default:
		r.refuse("this agent does not know the algorithm %.80q", algorithm)
	}
}

func (r *renderer) proxyHeader(pool messages.Pool, use usage) string {
	switch pool.Settings.Application {
	case messages.ProxyV1:
		return " send-proxy"
	case messages.ProxyV2:
		if use.describesTLS {
			return " send-proxy-v2-ssl-cn"
		}
		return " send-proxy-v2"
	case "", messages.HTTP, messages.ProxiedTCP:
	default:
		r.refuse("this agent does not know the protocol %.80q", pool.Settings.Application)
	}
	return ""
}
