package ovn

import (
	"maps"
	"reflect"
	"time"

	"ovnlb/messages"
	"ovnlb/ovn/lb"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
	"ovnlb/ovn/ovsdb"
)

const (
	tableGlobal     = "NB_Global"
	tableBalancer   = "Load_Balancer"
	tableCheck      = "Load_Balancer_Health_Check"
	tableSwitch     = "Logical_Switch"
	tablePort       = "Logical_Switch_Port"
	tableRouter     = "Logical_Router"
	tableRouterPort = "Logical_Router_Port"
	tableNAT        = "NAT"
	tableACL        = "ACL"

	// The external_ids of our ACLs.
	keyOwner    = "ovnlb:owner"
	keyBalancer = "ovnlb:load_balancer"
	owner       = "ovnlb"
)

var ours = []ovsdb.Condition{{"external_ids", "includes", ovsdb.Map{keyOwner: owner}}}

var northboundTables = []ovsdb.Table{
	{Name: tableGlobal, Columns: []string{"options", "external_ids"}},
	{Name: tableBalancer, Columns: []string{
		"name", lb.ColumnProtocol, lb.ColumnVIPs, lb.ColumnExternalIDs, lb.ColumnOptions,
		lb.ColumnMappings, lb.ColumnSelectionFields, lb.ColumnChecks,
	}},
	{Name: tableCheck, Columns: []string{"vip", "options", "external_ids"}},
	{Name: tableSwitch, Columns: []string{"name", "ports", "load_balancer", "acls", "external_ids"}},
	{Name: tablePort, Columns: []string{"name", "type", "addresses", "enabled", "up", "external_ids"}},
	{Name: tableRouter, Columns: []string{"name", "ports", "load_balancer"}},
	{Name: tableRouterPort, Columns: []string{"name", "mac", "networks", "gateway_chassis", "ha_chassis_group", "external_ids"}},
	{
		Name: tableNAT, Columns: []string{"external_ip", "logical_ip", "logical_port", "external_mac", "external_ids"},
		Where: []ovsdb.Condition{ovsdb.Equal("type", "dnat_and_snat")},
	},
	{
		Name: tableACL, Columns: []string{"direction", "priority", "match", "action", "external_ids"},
		Where: append([]ovsdb.Condition{ovsdb.Equal("action", actionStateless)}, ours...), // A row may meet either.
	},
	{Name: tablePortGroup, Columns: []string{"name", "acls"}},
	{Name: tableAddressSet, Columns: []string{"name", "addresses", "external_ids"}, Where: ours},
}

// northbound caches the Northbound database. Tables are keyed by uuid.
type northbound struct {
	globalOptions map[string]string
	notes         map[string]string // NB_Global's external_ids
	evictions     Evictions
	migrations    map[string]messages.Migration // by load balancer
	announced     map[string][]string           // by load balancer, the ports of its migration that have been up
	centraliseAt  map[string]time.Time          // by load balancer, how long its migration leaves its floating IP distributed
	hashesIPv6    bool
	decode        func(id string, rows []stored.Row) stored.Stored

	rows        map[string]*balancerRow
	checks      map[string]*stored.Check
	checkedRow  index[string, string] // check to row
	balancers   map[string]*balancer  // by name
	probing     map[string]*balancer  // those of them that may need agents to probe their members
	interested  sparseIndex[string]   // by lb.Interest
	auxiliaryOf index[string, string] // rows, by load balancer
	trials      map[*balancerRow]bool
	flushes     map[*balancerRow]time.Duration // the uptime at which each flush row last changed
	interests   []lb.Interest                  // a buffer

	datapaths map[string]*datapath
	named     index[string, *datapath]
	holders   index[string, *datapath] // of a Load_Balancer row or an ACL
	parents   map[rowID]*datapath      // of a switch port or a router port

	ports      map[rowID]*port
	portsByID  map[string]*port
	portsAt    sparseIndex[*port]   // by location
	labelled   index[string, *port] // providers' ports, by their Neutron name
	agentPorts agentPorts
	localnets  map[rowID]bool
	classes    map[portClass]*portClass
	vacated    vacancies

	routerPorts          map[string]*routerPort
	routerPortsByName    map[string]string
	interfaces, gateways index[string, *observed.RouterPort] // by network

	nats        map[string]*nat
	natsOf      index[string, string] // by port id
	centralised map[*nat]bool

	acls   map[string]*acl
	aclsOf index[string, string] // by load balancer
	sets   map[string]*sourceSet
	setsOf index[string, *sourceSet] // by load balancer

	groups       map[rowID]*portGroup
	groupsByName map[string]*portGroup
	groupsOf     index[string, *portGroup] // ours, by load balancer
	stateless    map[string]bool           // ACLs
}

func newNorthbound() *northbound {
	return &northbound{
		evictions: evictionsOf(nil), migrations: map[string]messages.Migration{}, announced: map[string][]string{}, centraliseAt: map[string]time.Time{},
		decode: stored.Decode, probing: map[string]*balancer{}, agentPorts: newAgentPorts(),
		rows: map[string]*balancerRow{}, checks: map[string]*stored.Check{}, checkedRow: index[string, string]{},
		balancers: map[string]*balancer{}, interested: newSparseIndex[string](),
		auxiliaryOf: index[string, string]{}, trials: map[*balancerRow]bool{}, flushes: map[*balancerRow]time.Duration{},
		datapaths: map[string]*datapath{}, named: index[string, *datapath]{},
		holders: index[string, *datapath]{}, parents: map[rowID]*datapath{},
		ports: map[rowID]*port{}, portsByID: map[string]*port{}, portsAt: newSparseIndex[*port](),
		labelled: index[string, *port]{}, localnets: map[rowID]bool{}, classes: map[portClass]*portClass{},
		routerPorts: map[string]*routerPort{}, routerPortsByName: map[string]string{},
		interfaces: index[string, *observed.RouterPort]{}, gateways: index[string, *observed.RouterPort]{},
		nats: map[string]*nat{}, natsOf: index[string, string]{}, centralised: map[*nat]bool{},
		acls: map[string]*acl{}, aclsOf: index[string, string]{},
		sets: map[string]*sourceSet{}, setsOf: index[string, *sourceSet]{},
		groups: map[rowID]*portGroup{}, groupsByName: map[string]*portGroup{}, groupsOf: index[string, *portGroup]{},
		stateless: map[string]bool{},
	}
}

// interestedIn lists the load balancers that depend on something.
func (n *northbound) interestedIn(interest lb.Interest) []string {
	return n.interested.get(digestOf(interest))
}

// update is one batch of changes being applied. Rows come in any order, so whatever depends on
// another table is noted here and worked out at the end.
type update struct {
	*northbound
	notice   Notice
	announce bool

	edited        map[string]bool // load balancers to decode again
	editedChecks  []string
	moved         []string // rows and ACLs whose holders changed
	rewired       map[*datapath]bool
	rewiredPorts  []string // names of router ports
	gone          map[*datapath]bool
	localnetMoved bool
	natPorts      []string
	touched       []touch
	class         portClass // of the port that is being patched

	newVIPs, newProbeSources []location
	migrated                 []string // load balancers whose migration has changed
}

type touch struct {
	interest lb.Interest
	cause    messages.Cause
}

// apply returns no wake-ups unless asked to announce them.
func (n *northbound) apply(changes ovsdb.Changes, announce bool) (Notice, error) {
	u := &update{northbound: n, announce: announce, edited: map[string]bool{}, rewired: map[*datapath]bool{}, gone: map[*datapath]bool{}}
	u.notice.rowsOnly = true
	err := changes(func(c *ovsdb.Change) {
		u.notice.rowsOnly = u.notice.rowsOnly && (c.Table == tableBalancer || c.Table == tableCheck)
		switch c.Table {
		case tableGlobal:
			u.global(c)
		case tableBalancer:
			u.balancerRow(c)
		case tableCheck:
			u.check(c)
		case tableSwitch, tableRouter:
			u.datapath(c)
		case tablePort:
			u.port(c)
		case tableRouterPort:
			u.routerPort(c)
		case tableNAT:
			u.nat(c)
		case tableACL:
			u.acl(c)
		case tablePortGroup:
			u.portGroup(c)
		case tableAddressSet:
			u.sourceSet(c)
		}
	})
	u.settleBalancers()
	u.settleTopology()
	u.settleNATs()
	u.settleReuse()
	for _, t := range u.touched {
		for _, id := range n.interestedIn(t.interest) {
			u.wake(id, t.cause)
		}
	}
	return u.notice, err
}

func (u *update) global(c *ovsdb.Change) {
	before, rollback := u.ownedVIPPortsWork(), u.notes[keyRollback]
	term, evictions, notes := u.notes[keyTerm], u.evictions, maps.Clone(u.notes)
	if c.Deleted {
		u.globalOptions, u.notes = nil, nil
	}
	for column := range c.Columns {
		switch column {
		case "options":
			u.globalOptions = c.PatchMap(u.globalOptions)
		case "external_ids":
			u.notes = c.PatchMap(u.notes)
		}
	}
	u.evictions = evictionsOf(u.notes)
	u.readMigrations(notes)
	u.notice.Agents = u.notice.Agents || term != u.notes[keyTerm] || !reflect.DeepEqual(evictions, u.evictions)
	u.notice.Everything = u.notice.Everything || rollback != u.notes[keyRollback]
	u.notice.VIPOwners = u.notice.VIPOwners || before != u.ownedVIPPortsWork()
}

func (n *northbound) ownedVIPPortsWork() bool { return n.globalOptions["ignore_lsp_down"] == "false" }

func (u *update) touch(interest lb.Interest, cause messages.Cause) {
	if u.announce {
		u.touched = append(u.touched, touch{interest, cause})
	}
}

func (u *update) wake(id string, cause messages.Cause) {
	if u.announce && id != "" {
		u.notice.Wakes = append(u.notice.Wakes, messages.Wake{LoadBalancerID: id, Cause: cause})
	}
}
