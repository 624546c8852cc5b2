package neutron

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/quotas"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"ovnlb/messages"
)

// Project returns the project that the daemon logs in to. Host agents' ports belong to it, so that tenants
// can neither change them nor pass off their own as such.
func (c *Client) Project(ctx context.Context) (id string, err error) {
	err = c.call(ctx, "finding the project of the [neutron] user", func(client *gophercloud.ServiceClient) error {
		if token, ok := client.GetAuthResult().(tokens.CreateResult); ok {
			if project, err := token.ExtractProject(); err == nil && project != nil && project.ID != "" {
				id = project.ID
				return nil
			}
		}
		return fmt.Errorf("%w: host agents need a login that is scoped to a project", messages.ErrRefused)
	})
	return id, err
}

// portFields is the body of a request. The library's own types cannot take a QoS policy away, or leave that field out.
type portFields map[string]any

func (f portFields) ToPortCreateMap() (map[string]any, error) { return map[string]any{"port": f}, nil }

func settingsOf(port messages.AgentPortRequest) portFields {
	s := port.Settings
	fields := portFields{"device_id": cmp.Or(s.Mark(), port.Host), "security_groups": append([]string{port.GroupID}, s.GroupIDs...)}
	pairs := []ports.AddressPair{}
	for _, vip := range s.Held {
		pairs = append(pairs, ports.AddressPair{IPAddress: vip.String()})
	}
	if s.PassesOn {
		pairs = append(pairs, ports.AddressPair{IPAddress: "0.0.0.0/0"})
	}
	if fields["allowed_address_pairs"] = pairs; s.QoSPolicyID != "" {
		fields["qos_policy_id"] = s.QoSPolicyID
	}
	return fields
}

// UpdateAgentPort gives a port other settings.
func (c *Client) UpdateAgentPort(ctx context.Context, port messages.AgentPortRequest) error {
	return unlessGone(c.call(ctx, "updating port "+port.Name, func(client *gophercloud.ServiceClient) error {
		var present struct {
			QoSPolicyID string `json:"qos_policy_id"`
		}
		if err := ports.Get(ctx, client, port.ID).ExtractInto(&present); err != nil {
			return err
		}
		fields := settingsOf(port)
		if present.QoSPolicyID != "" && port.Settings.QoSPolicyID == "" { // A Neutron without QoS refuses even a null.
			fields["qos_policy_id"] = nil
		}
		// ports.Update would look for headers in the fields, and so insists on a struct.
		//nolint:bodyclose // gophercloud reads and closes it
		_, err := client.Put(ctx, client.ServiceURL("ports", port.ID), map[string]any{"port": fields}, nil, &gophercloud.RequestOpts{OkCodes: []int{http.StatusOK}})
		return err
	}))
}

// CreateAgentPort makes a port in a subnet, bound to an agent's host.
func (c *Client) CreateAgentPort(ctx context.Context, port messages.AgentPortRequest) error {
	fields := settingsOf(port)
	maps.Copy(fields, portFields{
		"name": port.Name, "network_id": port.NetworkID, "device_owner": port.Owner, "binding:host_id": port.Host,
		"fixed_ips": []map[string]string{{"subnet_id": port.SubnetID}}, "admin_state_up": true, "port_security_enabled": true,
	})
	var made struct {
		ID      string `json:"id"`
		Binding string `json:"binding:vif_type"`
	}
	err := c.call(ctx, "creating port "+port.Name, func(client *gophercloud.ServiceClient) error {
		return ports.Create(ctx, client, fields).ExtractInto(&made)
	})
	if err == nil && made.Binding == "binding_failed" {
		return cmp.Or(c.DeletePort(ctx, made.ID), fmt.Errorf("a port of subnet %s cannot be bound to %s: %w", port.SubnetID, port.Host, messages.ErrHostUnfit))
	}
	return err
}

// PortQuota returns that of the project which the agents' ports belong to.
func (c *Client) PortQuota(ctx context.Context) (quota messages.Quota, err error) {
	projectID, err := c.Project(ctx)
	if err != nil {
		return quota, err
	}
	err = c.call(ctx, "reading the port quota", func(client *gophercloud.ServiceClient) error {
		details, err := quotas.GetDetail(ctx, client, projectID).Extract()
		if err == nil {
			quota = messages.Quota{Limit: details.Port.Limit, Used: details.Port.Used + details.Port.Reserved}
		}
		return err
	})
	return quota, err
}
