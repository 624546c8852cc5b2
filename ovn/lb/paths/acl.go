package paths

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/observed"
)

// AddressSets names the sets of addresses that a rule refers to, leaving out those of port groups.
func AddressSets(r observed.Rule) (names []string) {
	for field := range strings.FieldsSeq(r.Match) {
		if name, ok := strings.CutPrefix(field, "$"); ok && !strings.HasPrefix(name, portGroupPrefix) {
			names = append(names, name)
		}
	}
	return names
}

const portGroupPrefix = "pg_"

// Sources are the clients that a match applies to.
type Sources struct {
	Prefixes []netip.Prefix
	// Groups are security groups, whose ports it applies to.
	Groups []string
}

var protocolNumbers = map[messages.Protocol]string{messages.TCP: "6", messages.UDP: "17", messages.SCTP: "132"}

// packet is a client's first packet, as it arrives at a member.
type packet struct {
	protocol messages.Protocol
	target   netip.AddrPort
}

func (p packet) family() string {
	if p.target.Addr().Is4() {
		return "ip4"
	}
	return "ip6"
}

// Everywhere is the range of all addresses of one family.
func Everywhere(like netip.Addr) netip.Prefix { return netip.PrefixFrom(like, 0).Masked() }

// sourcesOf evaluates a match of the form that Neutron writes: terms joined by &&.
func (p packet) sourcesOf(match string, sets map[string][]netip.Prefix) (from Sources, understood bool) {
	from, understood = Sources{Prefixes: []netip.Prefix{Everywhere(p.target.Addr())}}, true
	if strings.ContainsAny(match, "|(!{") {
		return Sources{}, false
	}
	for term := range strings.SplitSeq(match, "&&") {
		fields := strings.Fields(term)
		var known bool
		holds := true
		if len(fields) == 3 && fields[0] == p.family()+".src" && fields[1] == "==" {
			from, known = parseSources(fields[2], sets)
		} else {
			holds, known = p.meets(fields)
		}
		if known && !holds {
			return Sources{}, true
		}
		understood = understood && known
	}
	return from, understood
}

func parseSources(text string, sets map[string][]netip.Prefix) (from Sources, known bool) {
	if group, ok := strings.CutPrefix(text, "$"+portGroupPrefix); ok {
		group = strings.TrimSuffix(strings.TrimSuffix(group, "_ip4"), "_ip6")
		return Sources{Groups: []string{strings.ReplaceAll(group, "_", "-")}}, true
	}
	if name, ok := strings.CutPrefix(text, "$"); ok {
		from.Prefixes, known = sets[name]
		return from, known
	}
	prefix, known := ParseRange(text)
	return Sources{Prefixes: []netip.Prefix{prefix}}, known
}

// ParseRange reads an address or a prefix, as OVN writes them.
func ParseRange(text string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err == nil
}

// meets evaluates one term that is not about the source address.
func (p packet) meets(term []string) (holds, known bool) {
	if len(term) != 1 && len(term) != 3 {
		return false, false
	}
	layer, field, _ := strings.Cut(term[0], ".")
	present := layer == "ip" || layer == p.family() || layer == string(p.protocol)
	switch {
	case layer == "outport": // the rule was found through a group of the member's port
		return true, true
	case !slices.Contains([]string{"ip", "ip4", "ip6", "tcp", "udp", "sctp", "icmp", "icmp4", "icmp6"}, layer):
		return false, false
	case len(term) == 1 || !present:
		return present, true
	case term[0] == "ip.proto":
		return term[2] == protocolNumbers[p.protocol], term[1] == "=="
	}
	limit, err := strconv.Atoi(term[2])
	port := int(p.target.Port())
	holds, known = map[string]bool{"==": port == limit, ">=": port >= limit, "<=": port <= limit}[term[1]]
	return holds, known && err == nil && field == "dst"
}

// Admission is what a port's rules make of a packet.
type Admission struct {
	Sources
	// Filtered means that the packet is dropped unless it comes from one of the sources.
	Filtered bool
	// Stateless means that some source is admitted by a rule that does not let the replies out.
	Stateless bool
	// Obscure holds the matches that could not be evaluated.
	Obscure []string
}

// Admit says who may open a connection to a target behind these groups.
func Admit(groups observed.SecurityGroups, protocol messages.Protocol, target netip.AddrPort) (a Admission) {
	p, rules, sets, floor := packet{protocol, target}, groups.Rules, groups.AddressSets, -1
	for _, rule := range rules {
		from, understood := p.sourcesOf(rule.Match, sets)
		if !understood {
			a.Obscure = append(a.Obscure, rule.Match)
		} else if drops(rule) && slices.Contains(from.Prefixes, Everywhere(p.target.Addr())) {
			a.Filtered, floor = true, max(floor, rule.Priority)
		}
	}
	for _, rule := range rules {
		if from, understood := p.sourcesOf(rule.Match, sets); understood && !drops(rule) && rule.Priority > floor {
			a.Prefixes, a.Groups = append(a.Prefixes, from.Prefixes...), append(a.Groups, from.Groups...)
			a.Stateless = a.Stateless || rule.Action == "allow-stateless" && len(from.Prefixes)+len(from.Groups) > 0
		}
	}
	return a
}

func drops(r observed.Rule) bool { return r.Action == "drop" || r.Action == "reject" }

func (s Sources) String() string {
	var parts []string
	for _, prefix := range s.Prefixes {
		parts = append(parts, prefix.String())
	}
	for _, group := range s.Groups {
		parts = append(parts, "the ports of group "+group)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), ", ")
}
