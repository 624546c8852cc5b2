// Package models holds octavia-lib's data models, with the fields that matter here. Decoding one
// over another keeps what is unset and clears what is null. Their Convert methods refuse only what
// cannot be stored; the driver refuses what this provider does not offer.
package models

import (
	"cmp"
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

// Limits, and Octavia's defaults.
const (
	maxName         = 255
	maxMembers      = 20_000
	maxAllowedCIDRs = 500
	maxWeight       = 256

	defaultPersistence = 360
	defaultFall        = 3
)

type LoadBalancer struct {
	ID             string     `json:"loadbalancer_id"`
	Name           string     `json:"name"`
	ProjectID      string     `json:"project_id"`
	AdminStateUp   *bool      `json:"admin_state_up"`
	VIPAddress     string     `json:"vip_address"`
	VIPPortID      string     `json:"vip_port_id"`
	VIPSubnetID    string     `json:"vip_subnet_id"`
	SecurityGroups []string   `json:"vip_sg_ids"`
	AdditionalVIPs []VIP      `json:"additional_vips"`
	Listeners      []Listener `json:"listeners"`
	Pools          []Pool     `json:"pools"`
	QoSPolicyID    string     `json:"vip_qos_policy_id"`
	Flavor         Flavor     `json:"flavor"`
	Zone           Zone       `json:"availability_zone"`
}

type VIP struct {
	Address   string `json:"ip_address"`
	PortID    string `json:"port_id"`
	SubnetID  string `json:"subnet_id"`
	NetworkID string `json:"network_id"`
}

type Listener struct {
	ID             string   `json:"listener_id"`
	LoadBalancerID string   `json:"loadbalancer_id"`
	AdminStateUp   *bool    `json:"admin_state_up"`
	Protocol       string   `json:"protocol"`
	Port           int      `json:"protocol_port"`
	DefaultPoolID  string   `json:"default_pool_id"`
	DefaultPool    *Pool    `json:"default_pool"`
	AllowedCIDRs   []string `json:"allowed_cidrs"`
	L7Policies     []Policy `json:"l7policies"`
	ListenerSettings
}

type Pool struct {
	ID             string      `json:"pool_id"`
	LoadBalancerID string      `json:"loadbalancer_id"`
	ListenerID     string      `json:"listener_id"`
	AdminStateUp   *bool       `json:"admin_state_up"`
	Protocol       string      `json:"protocol"`
	Algorithm      string      `json:"lb_algorithm"`
	Persistence    Persistence `json:"session_persistence"`
	Members        []Member    `json:"members"`
	Monitor        *Monitor    `json:"healthmonitor"`
	PoolSettings
}

type Persistence struct {
	Type        string `json:"type"`
	Timeout     int    `json:"persistence_timeout"`
	Cookie      string `json:"cookie_name"`
	Granularity string `json:"persistence_granularity"`
}

// mask is zero if each client counts by itself.
func (m Persistence) mask() (mask netip.Addr, err error) {
	if m.Granularity == "" {
		return mask, nil
	}
	if mask, err = messages.ParseAddress(m.Granularity); err != nil {
		return mask, messages.Invalid("persistence_granularity: %v", err)
	}
	switch ones, bits := net.IPMask(mask.AsSlice()).Size(); {
	case bits == 0:
		return mask, messages.Unsupported("persistence_granularity %s is not a netmask, such as 255.255.255.0", mask)
	case ones == bits:
		return netip.Addr{}, nil
	}
	return mask, nil
}

// UnmarshalJSONFrom replaces instead of merging, since Octavia removes persistence with {}.
func (m *Persistence) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	type fields Persistence
	*m = Persistence{}
	return json.UnmarshalDecode(in, (*fields)(m))
}

type Member struct {
	ID             string `json:"member_id"`
	PoolID         string `json:"pool_id"`
	AdminStateUp   *bool  `json:"admin_state_up"`
	Address        string `json:"address"`
	Port           int    `json:"protocol_port"`
	SubnetID       string `json:"subnet_id"`
	Weight         *int   `json:"weight"`
	Backup         bool   `json:"backup"`
	MonitorAddress string `json:"monitor_address"`
	MonitorPort    int    `json:"monitor_port"`
	VNICType       string `json:"vnic_type"`
}

type Monitor struct {
	ID             string  `json:"healthmonitor_id"`
	PoolID         string  `json:"pool_id"`
	AdminStateUp   *bool   `json:"admin_state_up"`
	Type           string  `json:"type"`
	Delay          int     `json:"delay"`
	Timeout        int     `json:"timeout"`
	MaxRetries     int     `json:"max_retries"`
	MaxRetriesDown int     `json:"max_retries_down"`
	Method         string  `json:"http_method"`
	Path           string  `json:"url_path"`
	Version        float64 `json:"http_version"`
	Domain         string  `json:"domain_name"`
	Codes          string  `json:"expected_codes"`
}

func (m LoadBalancer) Convert() (messages.LoadBalancer, error) {
	lb := messages.LoadBalancer{ID: m.ID, Name: Clip(m.Name), Disabled: disabled(m.AdminStateUp)}
	lb.ProjectID, lb.Zones, lb.ZoneName = m.ProjectID, m.Zone.Zones, m.Zone.Name
	lb.VIPSettings = messages.VIPSettings{GroupIDs: slices.Compact(slices.Sorted(slices.Values(m.SecurityGroups))), QoSPolicyID: m.QoSPolicyID}
	for _, id := range m.SecurityGroups {
		if err := CheckID("vip_sg_ids", id); err != nil {
			return lb, err
		}
	}
	if err := cmp.Or(CheckID("loadbalancer_id", m.ID), CheckOptionalID("vip_qos_policy_id", m.QoSPolicyID), AtMost("additional_vips", len(m.AdditionalVIPs), messages.MaxAdditionalVIPs)); err != nil {
		return lb, err
	}
	main := VIP{Address: m.VIPAddress, PortID: m.VIPPortID, SubnetID: m.VIPSubnetID}
	var vipErr, listenerErr, poolErr error
	lb.VIPs, vipErr = convertAll(append([]VIP{main}, m.AdditionalVIPs...), VIP.Convert)
	lb.Listeners, listenerErr = convertAll(m.Listeners, Listener.Convert)
	lb.Pools, poolErr = convertAll(m.AllPools(), Pool.Convert)
	return lb, cmp.Or(m.Flavor.apply(&lb), AtMost("zones", len(lb.Zones), maxChoices), vipErr, listenerErr, poolErr)
}

// AllPools adds any pool that appears only under its listener.
func (m LoadBalancer) AllPools() []Pool {
	pools := slices.Clone(m.Pools)
	for _, listener := range m.Listeners {
		if pool := listener.DefaultPool; pool != nil && !slices.ContainsFunc(pools, func(p Pool) bool { return p.ID == pool.ID }) {
			pools = append(pools, *pool)
		}
	}
	return pools
}

func (m VIP) Convert() (messages.VIP, error) {
	address, err := messages.ParseAddress(m.Address)
	if err != nil {
		err = messages.Invalid("VIP address: %v", err)
	}
	return messages.VIP{Address: address, PortID: m.PortID, SubnetID: m.SubnetID},
		cmp.Or(err, CheckOptionalID("VIP port id", m.PortID), CheckID("VIP subnet id", m.SubnetID))
}

func (m Listener) Convert() (messages.Listener, error) {
	protocol, application, protocolErr := convertProtocol(m.Protocol, messages.HTTP, messages.TerminatedHTTPS, messages.Prometheus)
	listener := messages.Listener{
		ID: m.ID, Protocol: protocol, Port: uint16(m.Port), Disabled: disabled(m.AdminStateUp), PoolID: m.DefaultPoolID,
	}
	var cidrErr, settingsErr, policyErr error
	listener.Settings, settingsErr = m.convert(application)
	listener.Policies, policyErr = convertPolicies(m.L7Policies)
	listener.AllowedCIDRs, cidrErr = convertAll(m.AllowedCIDRs, convertCIDR)
	slices.SortFunc(listener.AllowedCIDRs, netip.Prefix.Compare)
	listener.AllowedCIDRs = slices.Compact(listener.AllowedCIDRs)
	return listener, cmp.Or(CheckID("listener_id", m.ID), CheckOptionalID("default_pool_id", m.DefaultPoolID), protocolErr,
		settingsErr, policyErr,
		between("protocol_port", m.Port, 1, math.MaxUint16), cidrErr, AtMost("allowed_cidrs", len(m.AllowedCIDRs), maxAllowedCIDRs))
}

func (m Pool) Convert() (messages.Pool, error) {
	protocol, application, protocolErr := convertProtocol(m.Protocol, messages.HTTP, messages.ProxyV1, messages.ProxyV2)
	pool := messages.Pool{ID: m.ID, Protocol: protocol, Algorithm: messages.Algorithm(m.Algorithm), Disabled: disabled(m.AdminStateUp)}
	if m.Persistence.Type != "" {
		pool.Persistence = cmp.Or(m.Persistence.Timeout, defaultPersistence)
	}
	var memberErr, monitorErr, settingsErr error
	pool.Settings, settingsErr = m.convert(application, m.Persistence)
	pool.Members, memberErr = ConvertMembers(m.Members)
	if m.Monitor != nil {
		pool.Monitor = new(messages.Monitor)
		*pool.Monitor, monitorErr = m.Monitor.Convert()
	}
	return pool, cmp.Or(CheckID("pool_id", m.ID), protocolErr, settingsErr,
		between("persistence_timeout", pool.Persistence, 0, math.MaxInt32), memberErr, monitorErr)
}

func ConvertMembers(models []Member) ([]messages.Member, error) {
	if err := AtMost("members", len(models), maxMembers); err != nil {
		return nil, err
	}
	return convertAll(models, Member.Convert)
}

func (m Member) Convert() (messages.Member, error) {
	member := messages.Member{
		ID: m.ID, Port: uint16(m.Port), SubnetID: m.SubnetID, Disabled: disabled(m.AdminStateUp), Weight: 1, Backup: m.Backup,
	}
	if m.Weight != nil {
		member.Weight = *m.Weight
	}
	targetErr := m.setMonitorTarget(&member)
	err := member.SetAddress(m.Address)
	if err != nil {
		err = messages.Invalid("member address: %v", err)
	}
	return member, cmp.Or(CheckID("member_id", m.ID), err, between("protocol_port", m.Port, 1, math.MaxUint16),
		CheckOptionalID("subnet_id", m.SubnetID), between("weight", member.Weight, 0, maxWeight), targetErr)
}

func (m Monitor) Convert() (messages.Monitor, error) {
	monitor := messages.Monitor{
		ID: m.ID, Disabled: disabled(m.AdminStateUp),
		Interval: m.Delay, Timeout: m.Timeout, Rise: m.MaxRetries, Fall: cmp.Or(m.MaxRetriesDown, defaultFall),
	}
	var checkErr error
	monitor.Check, checkErr = m.check()
	return monitor, cmp.Or(CheckID("healthmonitor_id", m.ID), checkErr,
		between("delay", m.Delay, 0, math.MaxInt32), between("timeout", m.Timeout, 0, math.MaxInt32),
		between("max_retries", m.MaxRetries, 0, math.MaxInt32), between("max_retries_down", monitor.Fall, 0, math.MaxInt32))
}

func convertAll[M, T any](models []M, convert func(M) (T, error)) (all []T, err error) {
	all = slices.Grow(all, len(models))
	for _, model := range models {
		converted, err := convert(model)
		if err != nil {
			return nil, err
		}
		all = append(all, converted)
	}
	return all, nil
}

// convertProtocol takes HTTPS for plain TCP, because under that name the members end TLS themselves.
func convertProtocol(name string, proxied ...messages.Application) (messages.Protocol, messages.Application, error) {
	switch protocol, application := messages.Protocol(strings.ToLower(name)), messages.Application(name); {
	case slices.Contains(proxied, application):
		return messages.TCP, application, nil
	case name == "HTTPS":
		return messages.TCP, "", nil
	case slices.Contains(messages.Protocols, protocol):
		return protocol, "", nil
	}
	return "", "", messages.Unsupported("ovnlb does not know the protocol %.40q", name)
}

// convertCIDR takes a bare address, too, as Octavia does.
func convertCIDR(text string) (netip.Prefix, error) {
	prefix, prefixErr := netip.ParsePrefix(text)
	address, addressErr := messages.ParseAddress(text)
	switch {
	case prefixErr == nil:
		return prefix.Masked(), nil
	case addressErr == nil:
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	return prefix, messages.Invalid("allowed_cidrs: %.80q is not an address range", text)
}

func disabled(adminStateUp *bool) bool { return adminStateUp != nil && !*adminStateUp }

// Clip shortens a name to the length that Octavia allows.
func Clip(name string) string {
	letters := []rune(name)
	return string(letters[:min(len(letters), maxName)])
}

func CheckID(field, id string) error {
	if !messages.ValidID(id) {
		return messages.Invalid("%s %.80q is not an id: it must be 1 to 64 letters, digits and hyphens", field, id)
	}
	return nil
}

func CheckOptionalID(field, id string) error {
	if id == "" {
		return nil
	}
	return CheckID(field, id)
}

func between(field string, value, low, high int) error {
	if value < low || value > high {
		return messages.Invalid("%s %d is not between %d and %d", field, value, low, high)
	}
	return nil
}

func AtMost(field string, count, limit int) error {
	if count > limit {
		return messages.Unsupported("this provider takes at most %d %s, not %d", limit, field, count)
	}
	return nil
}
