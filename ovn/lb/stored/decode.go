// Package stored is the format of a load balancer's rows. It decodes them into an intent, and encodes an
// intent as their external_ids.
package stored

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/health"
	"ovnlb/ovn/lb/intent"
)

// Origin says how far a load balancer's rows can be trusted.
type Origin string

const (
	// Absent: there are no rows.
	Absent Origin = ""
	// Foreign rows were never stamped. They may be half-way through one of the incumbent's requests.
	Foreign Origin = "foreign"
	// Stamped rows hold exactly the intent that ovnlb last wrote.
	Stamped Origin = "stamped"
	// Altered rows were stamped, but someone has since changed their intent or their number.
	Altered Origin = "altered"
)

// Stored is what a load balancer's rows say.
type Stored struct {
	Intent intent.Intent
	Origin Origin
	// Problem names what could not be parsed. The intent then holds the rest.
	Problem error
	// Health is the stored operating status of members, by id.
	Health map[string]messages.Operating
	// Exposed means that some VIP has a floating IP, or is on a provider network.
	Exposed bool
	// Misfiled means that two rows have the same protocol. The sync tool of ovn-octavia-provider 11
	// leaves that behind, and the listeners of the protocol that lost its row then get no traffic.
	Misfiled bool

	// HasUnconfirmed means that some row marks objects as unconfirmed.
	HasUnconfirmed bool

	// Unreadable means that a later release has written a record that this one cannot parse. The rows
	// are then followed like the incumbent's, and never rendered.
	Unreadable bool

	// extended has the keys with fields that this release does not know, and the record if its version is higher.
	extended map[string]bool
	// These mean that some row lacks a readable record, or has a broken seal.
	recordLost, settingsLost bool
	reasons                  map[string]health.Reason
	// Closed means that the listeners with allowed_cidrs are withdrawn, because they cannot be filtered.
	Closed  bool
	Checked map[string]bool // the monitors that unsound rows have checks for
}

// Tree returns the statuses that were derived when the rows were written.
func (s Stored) Tree() messages.Tree {
	if s.Origin == Absent {
		return nil
	}
	return s.TreeWith(s.Health)
}

// TreeWith returns the statuses that follow from another health of the members.
func (s Stored) TreeWith(statuses map[string]messages.Operating) messages.Tree {
	tree := health.DeriveTree(s.Intent, statuses, s.Closed)
	if self := (messages.Object{Kind: messages.KindLoadBalancer, ID: s.Intent.ID}); s.Misfiled && !s.Intent.Disabled {
		tree[self] = messages.Down
	}
	return tree
}

// Decode reads the rows of one load balancer, in every shape that any provider has written.
func Decode(id string, rows []Row) Stored {
	d := decoder{Stored{Health: map[string]messages.Operating{}}}
	d.Intent.ID = id
	stamps, sound := 0, 0
	for i, row := range rows {
		d.Misfiled = d.Misfiled || slices.ContainsFunc(rows[:i], func(other Row) bool { return other.Protocol == row.Protocol })
		if row.ExternalIDs[KeyStamp] != "" || row.ExternalIDs[keyRecord] != "" || row.ExternalIDs[keyProvider] != "" {
			stamps++
		}
		if d.row(row, len(rows)) {
			sound++
		}
	}
	if d.settingsLost { // What looks like a later release's field may then be damage, and must not be sealed again.
		delete(d.extended, keyChecks)
		delete(d.extended, keySettings)
	}
	if d.HasUnknownSettings() {
		d.Intent.PartialDigest = ProxyDigest(d.Intent)
	}
	switch {
	case len(rows) == 0:
	case stamps == 0 || d.Unreadable:
		d.Origin = Foreign
	case sound == len(rows) && d.Problem == nil && len(intent.ProtocolsOf(d.Intent.LoadBalancer)) == len(rows):
		d.Origin = Stamped
	default:
		d.Origin = Altered
	}
	return d.Stored
}

// Undecodable stands for rows of which Decode could make nothing.
func Undecodable(id string, rows []Row, problem error) Stored {
	stored := Stored{Origin: Altered, Problem: problem}
	stored.Intent.ID = id
	for _, row := range rows { // Host agents give up no work while one of their load balancers is damaged.
		stored.Intent.LearnProvider(messages.Provider(row.ExternalIDs[keyProvider]))
	}
	return stored
}

type decoder struct{ Stored }

func (d *decoder) complain(key string, err error) {
	if err != nil && d.Problem == nil {
		d.Problem = fmt.Errorf("external_ids:%s: %w", key, err)
	}
}

// row adds one row's objects, and reports whether it is as it was stamped.
func (d *decoder) row(row Row, siblings int) bool {
	keys := row.ExternalIDs
	health, err := parseHealth(keys[keyMemberStatus])
	d.complain(keyMemberStatus, err)
	if len(d.Health) == 0 && health != nil {
		d.Health = health
	} else {
		maps.Copy(d.Health, health)
	}
	own := d.record(keys[keyRecord])
	d.recordLost = d.recordLost || own.Version < recordVersion
	sound := own.Version >= recordVersion && len(own.Protocols) == siblings &&
		keys[KeyStamp] == stamp(row.Protocol, keys, health)

	if vips := d.vips(keys, own); len(d.Intent.VIPs) == 0 || len(vips) > 0 && sound {
		d.Intent.VIPs, d.Intent.Disabled = vips, keys[keyEnabled] == "False"
	}
	d.Exposed = d.Exposed || len(row.FloatingIPs()) > 0 || hasUncountedVIP(d.Intent, keys[keySwitches])
	d.readReasons(keys[keyDown])
	d.HasUnconfirmed = d.HasUnconfirmed || keys[KeyUnconfirmed] != ""
	d.readFound(keys[keyFound])
	d.readForbidden(keys[keyForbidden])

	protocol := cmp.Or(row.Protocol, messages.TCP) // OVN's default
	firstListener, firstPool := len(d.Intent.Listeners), len(d.Intent.Pools)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		name, disabled := strings.CutSuffix(key, disabledSuffix)
		if id, ok := strings.CutPrefix(name, listenerPrefix); ok {
			d.complain(key, d.listener(messages.Listener{ID: id, Protocol: protocol, Disabled: disabled}, keys[key], own))
		} else if id, ok := strings.CutPrefix(name, poolPrefix); ok {
			d.complain(key, d.pool(messages.Pool{ID: id, Protocol: protocol, Disabled: disabled}, keys[key], own))
		}
	}
	if !sound {
		d.infer(row, d.Intent.Pools[firstPool:])
	}
	d.readChecks(keys, d.Intent.Pools[firstPool:])
	d.checkSeal(keys, own, d.readSettings(keys[keySettings], d.Intent.Listeners[firstListener:], d.Intent.Pools[firstPool:]))
	d.readProxies(keys[keyProxies])
	return sound
}

func (d *decoder) record(text string) (own record) {
	if text == "" {
		return own
	}
	own, err := readJSON[record](d, keyRecord, text)
	if own.Version > recordVersion {
		d.noteExtended(keyRecord)
	}
	if err != nil {
		if versionOf(text) > recordVersion {
			d.Unreadable = true
		} else {
			d.complain(keyRecord, err)
		}
		return record{}
	}
	d.Intent.Name, d.Intent.Created, d.Intent.Inherited = own.Name, own.Created, own.Inherited
	d.Intent.Owner = own.Owner
	// The first release stored an empty subnet whenever Neutron did not show one.
	maps.DeleteFunc(own.Subnets, func(_ string, subnet messages.Subnet) bool { return subnet.NetworkID == "" })
	if d.Intent.Subnets == nil {
		d.Intent.Subnets = own.Subnets
	} else {
		maps.Copy(d.Intent.Subnets, own.Subnets)
	}
	return own
}

func (d *decoder) vips(keys map[string]string, own record) (vips []messages.VIP) {
	ports := append([]string{keys[keyVIPPort]}, strings.Split(keys[keyAdditionalPorts], ",")...)
	for i, text := range append([]string{keys[KeyVIP]}, SplitList(keys[keyAdditionalVIPs])...) {
		address, err := messages.ParseAddress(text)
		if err != nil {
			d.complain([]string{KeyVIP, keyAdditionalVIPs}[min(i, 1)], err)
			return nil
		}
		vip := messages.VIP{Address: address}
		if i < len(ports) {
			vip.PortID = ports[i]
		}
		if i < len(own.VIPSubnets) {
			vip.SubnetID = own.VIPSubnets[i]
		}
		vips = append(vips, vip)
	}
	return vips
}

var errBadID = errors.New("not an id")

func (d *decoder) listener(listener messages.Listener, text string, own record) (err error) {
	if !messages.ValidID(listener.ID) {
		return errBadID
	}
	if listener.Port, listener.PoolID, err = parseListener(text); err != nil {
		return err
	}
	listener.AllowedCIDRs = own.Listeners[listener.ID].AllowedCIDRs
	d.Closed = d.Closed || own.Listeners[listener.ID].Closed
	// The incumbent's sync can store an object in two rows.
	if !slices.ContainsFunc(d.Intent.Listeners, func(other messages.Listener) bool { return other.ID == listener.ID }) {
		d.Intent.Listeners = append(d.Intent.Listeners, listener)
	}
	return nil
}

func (d *decoder) pool(pool messages.Pool, text string, own record) (problem error) {
	if !messages.ValidID(pool.ID) {
		return errBadID
	}
	settings := cmp.Or(own.Pools[pool.ID], defaultPool)
	pool.Algorithm, pool.Persistence, pool.Monitor = settings.Algorithm, settings.Persistence, settings.Monitor
	items := SplitList(text)
	pool.Members = slices.Grow(pool.Members, len(items))
	for _, item := range items {
		member, err := parseMember(item)
		if err != nil {
			problem = err
			continue
		}
		if settings, ok := own.Members[member.ID]; ok {
			member.Disabled, member.Weight, member.Backup = settings.Disabled, settings.Weight, settings.Backup
		}
		pool.Members = append(pool.Members, member)
	}
	if d.Intent.Pool(pool.ID) == nil {
		d.Intent.Pools = append(d.Intent.Pools, pool)
	}
	return problem
}

// infer reads from a row's columns what only a sound record could say for certain.
func (d *decoder) infer(row Row, pools []messages.Pool) {
	for _, check := range row.Checks {
		if d.Checked == nil {
			d.Checked = map[string]bool{}
		}
		d.Checked[check.ExternalIDs[KeyCheckMonitor]] = true
	}
	for i := range pools {
		pool := &pools[i]
		for j, member := range pool.Members {
			pool.Members[j].Disabled = d.Health[member.ID] == messages.Offline
		}
		for _, check := range row.Checks {
			if d.poolOf(check, pools) == pool.ID {
				pool.Monitor = monitorOf(check)
			}
		}
	}
}

// poolOf finds the pool that a check is for. Before provider 5, only its port tells.
func (d *decoder) poolOf(check Check, pools []messages.Pool) string {
	if id := check.ExternalIDs[KeyCheckPool]; id != "" {
		return id
	}
	for _, listener := range d.Intent.Listeners {
		if listener.Protocol == pools[0].Protocol && strings.HasSuffix(check.VIP, ":"+strconv.Itoa(int(listener.Port))) {
			return listener.PoolID
		}
	}
	if len(pools) == 1 {
		return pools[0].ID
	}
	return ""
}

func monitorOf(check Check) *messages.Monitor {
	id := check.ExternalIDs[KeyCheckMonitor]
	if !messages.ValidID(id) {
		return nil
	}
	number := func(option string) int {
		n, _ := strconv.Atoi(check.Options[option])
		return n
	}
	return &messages.Monitor{
		ID: id, Interval: number("interval"), Timeout: number("timeout"),
		Rise: number(OptionRise), Fall: number("failure_count"),
	}
}
