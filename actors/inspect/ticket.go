package inspect

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"ovnlb/messages"
)

// ticket is a text that someone has pasted, read in each way that could name a load balancer.
type ticket struct {
	text, lower string
	// ids are the text itself, and the ids inside a link to a dashboard or to the API.
	ids []string
	// host is the text, or the host of a URL or of HOST:PORT. It is an address too if that is valid.
	host    string
	address netip.Addr
	port    uint16
	// subnet is valid if the text is a range of several addresses.
	subnet netip.Prefix
}

var uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func readTicket(text string) ticket {
	text = strings.TrimSpace(text)
	t := ticket{text: text, lower: strings.ToLower(text)}
	t.ids, t.host = []string{text, t.lower}, t.lower
	bare := strings.Trim(t.lower, "\"'`<>(),;.")
	if prefix, err := netip.ParsePrefix(bare); err == nil && !prefix.IsSingleIP() {
		t.subnet = prefix
		return t
	}
	if address, err := netip.ParseAddr(strings.Trim(strings.TrimSuffix(bare, "/128"), "[]")); err == nil {
		t.address = address
		return t
	}
	t.ids = append(t.ids, uuidPattern.FindAllString(bare, -1)...)
	if !strings.Contains(bare, "://") {
		bare = "//" + bare
	}
	// Only the host matters, and the rest may be escaped in ways that the parser refuses.
	if end := strings.IndexAny(bare[strings.Index(bare, "//")+2:], "/?#"); end >= 0 {
		bare = bare[:strings.Index(bare, "//")+2+end]
	}
	if link, err := url.Parse(bare); err == nil {
		endpoint, _ := netip.ParseAddrPort(link.Host)
		t.host, t.port = link.Hostname(), endpoint.Port()
		t.address, _ = netip.ParseAddr(t.host)
	}
	return t
}

// closeness orders the ways in which a text can name something. A command takes only the closest matches, so
// a tenant cannot hide another's load balancer by taking its id for a name.
type closeness int

const (
	byID closeness = iota
	byNameOrAddress
	byIDPrefix
	byNameInOtherCase
	byHostName
	// Only a search takes these two: a project or a proxy's host, and a part of a name, an id or a range of addresses.
	byOwner
	byPart
	unrelated
)

// match is a load balancer that a text leads to.
type match struct {
	subject
	closeness closeness
	// objects are the ids of what the text names: the load balancer, or some of its children.
	objects []string
}

func (m *match) add(when bool, how closeness, objectID string) {
	if when && how < m.closeness {
		m.closeness, m.objects = how, nil
	}
	if when && how == m.closeness && !slices.Contains(m.objects, objectID) {
		m.objects = append(m.objects, objectID)
	}
}

// minIDPart keeps the many ids of members from making a short prefix ambiguous, and a word such as "db" from matching ids.
const minIDPart = 8

// match takes the first characters of a load balancer's id if there are at least minPrefix of them.
func (s subject) match(t ticket, minPrefix int) match {
	m := match{subject: s, closeness: unrelated}
	if t.text == "" {
		return m
	}
	compareID := func(id, objectID string) {
		m.add(slices.Contains(t.ids, id), byID, objectID)
		m.add(strings.HasPrefix(id, t.lower) && (len(t.lower) >= minIDPart || id == s.id && len(t.lower) >= minPrefix), byIDPrefix, objectID)
	}
	compareID(s.id, s.id)
	for object := range s.stored.Intent.All {
		if object.ID != "" {
			compareID(object.ID, object.ID)
		}
	}
	for _, vip := range s.stored.Intent.VIPs {
		compareID(vip.PortID, s.id)
	}
	name := strings.TrimSpace(s.Name)
	m.add(name == t.text, byNameOrAddress, s.id)
	m.add(strings.EqualFold(name, t.text), byNameInOtherCase, s.id)
	if t.address.IsValid() {
		m.matchAddress(t)
	} else if t.host != "" {
		m.add(strings.EqualFold(name, t.host), byHostName, s.id)
		m.matchHostName(t.host)
	}
	return m
}

func (m *match) matchAddress(t ticket) {
	m.add(slices.Contains(m.fronts(), t.address), byNameOrAddress, m.id)
	for member := range m.members {
		m.add(member.Address == t.address && (t.port == 0 || t.port == member.Port), byNameOrAddress, member.ID)
	}
	for _, proxy := range m.stored.Intent.Registered {
		for _, port := range proxy.Ports {
			m.add(port.Address == t.address, byNameOrAddress, m.id) // It is what a member's own log shows.
		}
	}
}

// matchHostName looks for the site that a URL names, among the certificates and the rules.
func (m *match) matchHostName(host string) {
	for _, certificate := range m.certificates {
		m.add(certificate.Role == roleServer && certificate.Covers(host), byHostName, certificate.UserID)
	}
	for _, listener := range m.stored.Intent.Listeners {
		for _, policy := range listener.Policies {
			m.add(slices.ContainsFunc(policy.Rules, func(rule messages.Rule) bool {
				return rule.Type == "HOST_NAME" && !rule.Invert && strings.EqualFold(rule.Value, host)
			}), byHostName, listener.ID)
		}
	}
}

// minSearchPrefix is longer than most names that could be the start of an id.
const minSearchPrefix = 4

// search is match for a list, which can show many load balancers.
func (s subject) search(t ticket) match {
	m := s.match(t, minSearchPrefix)
	m.add(s.ProjectID != "" && slices.Contains(t.ids, s.ProjectID), byOwner, s.id)
	for _, proxy := range s.work.Proxies {
		m.add(strings.EqualFold(proxy.Host, t.text), byOwner, proxy.ID())
	}
	if t.address.IsValid() { // 10.0.1.12 is no part of 10.0.1.120.
		return m
	}
	m.add(strings.Contains(strings.ToLower(s.Name), t.lower), byPart, s.id)
	m.add(len(t.lower) >= minIDPart && strings.Contains(s.id+" "+s.ProjectID, t.lower), byPart, s.id)
	begins := func(address netip.Addr, text string) bool {
		return t.subnet.Contains(address) || strings.ContainsAny(t.lower, ".:") && strings.HasPrefix(text, t.lower)
	}
	for _, address := range s.fronts() {
		m.add(begins(address, address.String()), byPart, s.id)
	}
	for member := range s.members {
		m.add(begins(member.Address, member.Address.String()), byPart, member.ID)
	}
	return m
}
