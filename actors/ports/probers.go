package ports

import (
	"context"

	"ovnlb/ovn"
)

// DeleteUnusedProberPorts deletes the host agents' ports in those of the subnets that nothing probes any longer.
func (c *Collector) DeleteUnusedProberPorts(ctx context.Context, history History, subnetIDs []string) error {
	if len(subnetIDs) == 0 {
		return nil
	}
	projectID, err := c.Neutron.Project(ctx)
	if err != nil {
		return err
	}
	if err := c.OVN.Refresh(); err != nil {
		return err
	}
	var unused []ovn.AgentPort
	c.OVN.Read(func(view ovn.View) {
		demand := view.ProbeDemand()
		for _, id := range subnetIDs {
			if _, needed := demand.Subnets[id]; !needed && !demand.Uncertain {
				unused = append(unused, view.ProberPorts(projectID, id)...)
			}
		}
	})
	for _, port := range unused {
		if err := c.Neutron.DeletePort(ctx, port.ID); err != nil {
			return err
		}
		history.Did("deleted the unused port %s of the host agent on %s", port.ID, port.Host)
	}
	return nil
}
