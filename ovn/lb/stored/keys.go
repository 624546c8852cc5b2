package stored

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// The incumbent's keys in external_ids. Neutron reads some of them too.
const (
	keyEnabled         = "enabled"
	KeyVIP             = "neutron:vip"
	keyVIPPort         = "neutron:vip_port_id"
	keyVIPFloatingIP   = "neutron:vip_fip"
	keyAdditionalVIPs  = "neutron:additional_vips"
	keyAdditionalPorts = "neutron:additional_vip_port_ids"
	keyAdditionalFIPs  = "neutron:additional_vip_fips"
	keyMemberStatus    = "neutron:member_status"
	keyMonitors        = "octavia:healthmonitors"
	keySwitches        = "ls_refs"
	KeyRouters         = "lr_ref"

	listenerPrefix = "listener_"
	poolPrefix     = "pool_"
	memberPrefix   = "member_"
	disabledSuffix = ":D"

	KeyCheckMonitor = "octavia:healthmonitor"
	KeyCheckPool    = "octavia:pool_id"
	KeyCheckAddress = "octavia:vip"

	OptionRise = "success_count"
)

// Our own keys. The incumbent matches "pool_" and "listener_" anywhere in a key.
const (
	keyRecord    = "ovnlb:record"
	KeyStamp     = "ovnlb:stamp"
	KeyReach     = "ovnlb:reach"
	keyDown      = "ovnlb:down"
	keyFound     = "ovnlb:found"
	keyAuxiliary = "ovnlb:auxiliary"
)

// scratchSize is enough for most texts about one row. A buffer of a constant size stays on the stack.
const scratchSize = 4096

// isIntentKey reports whether a key holds something that cannot be derived.
func isIntentKey(key string) bool {
	switch key {
	case keyEnabled, KeyVIP, keyVIPPort, keyAdditionalVIPs, keyAdditionalPorts, keyMonitors, keyRecord:
		return true
	}
	return strings.HasPrefix(key, listenerPrefix) || strings.HasPrefix(key, poolPrefix)
}

func isKnownKey(key string) bool {
	switch key {
	case keyVIPFloatingIP, keyAdditionalFIPs, keyMemberStatus, keySwitches, KeyRouters, KeyStamp, KeyReach,
		keyDown, keyFound, keyAuxiliary, keyProxies, keyForbidden:
		return true
	}
	return isIntentKey(key)
}

// Manages reports whether a Load_Balancer row is a provider's. Neutron's port forwarding and
// other systems keep rows in the same table.
func Manages(name string, externalIDs map[string]string) bool {
	if !messages.ValidID(name) || strings.HasPrefix(name, "pf-floatingip-") ||
		strings.HasPrefix(name, auxiliaryPrefix) {
		return false
	}
	likeUUID := len(name) == 36 && strings.Count(name, "-") == 4
	return likeUUID || externalIDs[KeyVIP] != "" || externalIDs[KeyStamp] != ""
}

func objectKey(prefix, id string, disabled bool) string {
	if disabled {
		return prefix + id + disabledSuffix
	}
	return prefix + id
}

func formatListener(listener messages.Listener) string {
	text := strconv.Itoa(int(listener.Port)) + ":"
	if listener.PoolID != "" {
		text += poolPrefix + listener.PoolID
	}
	return text
}

// parseListener also reads "80:pool_None" and "80:pool_<id>:D", which the incumbent leaves.
func parseListener(text string) (port uint16, poolID string, err error) {
	number, pool, _ := strings.Cut(text, ":")
	if port, err = parsePort(number); err != nil {
		return 0, "", err
	}
	poolID = strings.TrimSuffix(strings.TrimPrefix(pool, poolPrefix), disabledSuffix)
	if poolID == "" || poolID == "None" {
		return port, "", nil
	}
	if !messages.ValidID(poolID) {
		return 0, "", fmt.Errorf("%q does not name a pool", pool)
	}
	return port, poolID, nil
}

func formatMembers(members []messages.Member) string {
	text := slices.Grow(make([]byte, 0, scratchSize), 104*len(members))
	for i, member := range members {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, memberPrefix...), member.ID...), '_')
		if member.Spelling != "" {
			text = append(text, member.Spelling...)
		} else {
			text = member.Address.AppendTo(text)
		}
		text = strconv.AppendInt(append(text, ':'), int64(member.Port), 10)
		if member.SubnetID != "" {
			text = append(append(text, '_'), member.SubnetID...)
		}
	}
	return string(text)
}

// parseMember reads member_<id>_<address>:<port>_<subnet>. The oldest rows have no subnet.
func parseMember(text string) (messages.Member, error) {
	rest, marked := strings.CutPrefix(text, memberPrefix)
	id, rest, _ := strings.Cut(rest, "_")
	endpoint, subnetID, _ := strings.Cut(rest, "_")
	if subnetID == "None" {
		subnetID = ""
	}
	colon := strings.LastIndexByte(endpoint, ':')
	if !marked || colon < 0 || !messages.ValidID(id) || subnetID != "" && !messages.ValidID(subnetID) {
		return messages.Member{}, fmt.Errorf("%q is not a member", text)
	}
	member := messages.Member{ID: id, SubnetID: subnetID, Weight: 1}
	err := member.SetAddress(endpoint[:colon])
	if err == nil {
		member.Port, err = parsePort(endpoint[colon+1:])
	}
	return member, err
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%q is not a port number", text)
	}
	return uint16(port), nil
}

// Bracketed spells an address as ip_port_mappings wants it.
func Bracketed(address netip.Addr) string {
	if address.Is6() {
		return "[" + address.String() + "]"
	}
	return address.String()
}

// ParseMapping reads "<switch port>:<source address>", with or without brackets or a zone.
func ParseMapping(text string) (portID string, source netip.Addr) {
	portID, rest, _ := strings.Cut(text, ":")
	if inside, ok := strings.CutPrefix(rest, "["); ok {
		rest, _, _ = strings.Cut(inside, "]")
	} else if strings.Contains(rest, ".") {
		rest, _, _ = strings.Cut(rest, ":")
	}
	source, _ = netip.ParseAddr(rest)
	return portID, source
}

// MappedPort returns the switch port that a value of ip_port_mappings names.
func MappedPort(text string) string {
	portID, _, _ := strings.Cut(text, ":")
	return portID
}

func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return c == ',' })
}

func JoinAddresses(addresses []netip.Addr) string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address.String()
	}
	return strings.Join(texts, ",")
}

// SetKey omits empty values, as the incumbent does.
func SetKey(keys map[string]string, key, value string) {
	if value == "" {
		delete(keys, key)
	} else {
		keys[key] = value
	}
}

// FormatList keeps the old text if it lists the same items.
func FormatList(old string, items []string) string {
	if slices.Equal(sets.Sorted(SplitList(old)), sets.Sorted(items)) {
		return old
	}
	return strings.Join(items, ",")
}

// formatJSON keeps the old text if it means the same, and gives "" for an empty value.
func formatJSON(old string, value any) string { return keepSpelling(old, marshal(value)) }

func marshal(value any) jsontext.Value {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // only plain data is passed
	}
	return text
}

func keepSpelling(old string, text []byte) string {
	if len(text) <= len("{}") {
		return ""
	}
	if strings.Contains(old, " ") { // as Python writes it
		if canonical := jsontext.Value(old); canonical.Canonicalize() == nil && string(canonical) == string(text) {
			return old
		}
	}
	return string(text)
}
