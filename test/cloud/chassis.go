package cloud

import (
	"strconv"
	"sync/atomic"

	"ovnlb/ovn/ovsdb"
)

// Chassis stands in for one ovn-controller, which answers only when it is told to.
type Chassis struct {
	cloud                *Cloud
	name, uuid, datapath string
}

var tunnelKeys atomic.Int64

// AddChassis adds one that has answered every rise of nb_cfg so far.
func (c *Cloud) AddChassis(name string) *Chassis {
	if len(c.SB.Select("SB_Global")) == 0 {
		c.SB.Commit(ovsdb.Insert("SB_Global", "", ovsdb.Row{"nb_cfg": 0}))
	}
	key := tunnelKeys.Add(1)
	results := c.SB.Commit(
		ovsdb.Insert("Chassis", "chassis", ovsdb.Row{"name": name, "encaps": ovsdb.NamedUUID("encap")}),
		ovsdb.Insert("Datapath_Binding", "", ovsdb.Row{"tunnel_key": key}),
		ovsdb.Insert("Encap", "encap", ovsdb.Row{"type": "geneve", "ip": name, "chassis_name": name}),
		ovsdb.Insert("Chassis_Private", "", ovsdb.Row{"name": name, "chassis": ovsdb.NamedUUID("chassis")}),
	)
	chassis := &Chassis{cloud: c, name: name, uuid: results[0].UUID[1], datapath: results[1].UUID[1]}
	chassis.Answer()
	return chassis
}

// Run binds servers' ports to the chassis, wherever they were, and sets them up.
func (h *Chassis) Run(servers ...Port) {
	for _, server := range servers {
		h.cloud.SB.Commit(
			ovsdb.Delete("Port_Binding", ovsdb.Equal("logical_port", server.ID)),
			ovsdb.Insert("Port_Binding", "", ovsdb.Row{
				"logical_port": server.ID, "chassis": ovsdb.UUID(h.uuid),
				"datapath": ovsdb.UUID(h.datapath), "tunnel_key": tunnelKeys.Add(1),
			}),
		)
		h.cloud.SetUp(server, true)
	}
}

// Answer confirms the latest rise of nb_cfg.
func (h *Chassis) Answer() {
	sequence := h.cloud.SB.Select("SB_Global")[0]["nb_cfg"]
	h.cloud.SB.Commit(ovsdb.Update("Chassis_Private", Named(h.name), ovsdb.Row{"nb_cfg": sequence}))
}

// SetUp stands in for ovn-northd, which sets the up column of a server's port.
func (c *Cloud) SetUp(server Port, up bool) {
	c.NB.Commit(ovsdb.Update("Logical_Switch_Port", Named(server.ID), ovsdb.Row{"up": up}))
}

// PassOnRise stands in for ovn-northd, which copies nb_cfg to the Southbound database. It returns that value.
func (c *Cloud) PassOnRise() int {
	sequence, _ := strconv.Atoi(c.NB.Select("NB_Global")[0].Text("nb_cfg"))
	c.SB.Commit(ovsdb.Update("SB_Global", ovsdb.Condition{"nb_cfg", "!=", sequence}, ovsdb.Row{"nb_cfg": sequence}))
	return sequence
}
