package messages

import (
	"net/netip"
	"slices"
	"time"
)

// Phase is how far a migration has come. It says who gets a load balancer's new connections, and how.
type Phase string

// On the way to ovnlb.
const (
	// Preparing has the proxies start, with no client.
	Preparing Phase = "preparing"
	// Diverting has the router answer ARP for the VIP, and pass all traffic on to the amphora.
	Diverting Phase = "diverting"
	// Announcing tells the VIP's neighbours so.
	Announcing Phase = "announcing"
	// Moving gives new connections to the proxies, while the command watches whether they arrive.
	Moving Phase = "moving"
	// Moved lasts until the operator finishes or undoes the migration. The tenant can make changes again.
	Moved Phase = "moved"
	// Finishing removes the amphorae.
	Finishing Phase = "finishing"
)

// On the way back.
const (
	// Rebuilding leaves the traffic with the proxies until the amphorae have what the tenant has changed.
	Rebuilding Phase = "rebuilding"
	// Returning gives new connections to the amphora, while those of the proxies end.
	Returning Phase = "returning"
	// Restoring tells the VIP's neighbours the amphora's MAC address.
	Restoring Phase = "restoring"
	// Withdrawing removes what ovnlb has made.
	Withdrawing Phase = "withdrawing"
)

// ProxiesServe reports whether new connections go to the proxies.
func (p Phase) ProxiesServe() bool {
	return p == Moving || p == Moved || p == Finishing || p == Rebuilding
}

// Diverted reports whether the amphora must not claim the VIP.
func (p Phase) Diverted() bool {
	return p.ProxiesServe() || p == Diverting || p == Announcing || p == Returning
}

// AmphoraProviders are the names that the amphora goes by.
var AmphoraProviders = []Provider{"amphora", "amphorav2", "octavia"}

// LockTag begins the tag by which a migration's PENDING_UPDATE is told from that of a tenant's request.
const LockTag = "ovnlb:migrating:"

// Migration is the record of a load balancer's move from another provider.
type Migration struct {
	LoadBalancerID string    `json:"load_balancer_id"`
	Name           string    `json:"name"`
	ProjectID      string    `json:"project_id"`
	From           Provider  `json:"from"`
	Phase          Phase     `json:"phase"`
	Since          time.Time `json:"since"`
	// Lock ends the tag of the command that has last worked on it.
	Lock string `json:"lock"`
	// Digest stands for the configuration that the amphorae have.
	Digest string `json:"digest,omitzero"`

	VIPPortID string       `json:"vip_port,omitzero"`
	NetworkID string       `json:"network,omitzero"`
	VIPs      []netip.Addr `json:"vips,omitempty"`
	// Held means that the VIP's subnet has no router, so that a proxy takes the address itself.
	Held bool `json:"held,omitzero"`
	// Distributed means that its floating IP was, so that the gateway does not know its open connections.
	Distributed bool `json:"distributed,omitzero"`
	// Amphorae begins with the one that has the VIP.
	Amphorae []Amphora `json:"amphorae,omitempty"`
	// GroupID is the security group that Octavia has made for them.
	GroupID string `json:"group,omitzero"`
	// ServerGroupID, like each ComputeID, is lost from Octavia's database some days after the load balancer's deletion.
	ServerGroupID string `json:"server_group,omitzero"`
}

// Learning reports whether the gateway is getting to know the open connections through the floating IP.
func (m Migration) Learning() bool { return m.Phase == Announcing && m.Distributed }

// Amphora describes one by its port in the VIP's subnet.
type Amphora struct {
	ID        string     `json:"id"`
	ComputeID string     `json:"compute_id"`
	PortID    string     `json:"port"`
	MAC       string     `json:"mac"`
	Address   netip.Addr `json:"address"`
}

// FromAmphora is false for the zero value, which stands for no migration.
func (m Migration) FromAmphora() bool { return m.From != "" && m.From != ProviderOVN }

// Relinquished reports whether nothing of ours is worth keeping if Octavia does not know the load balancer. While it is
// Rebuilding, a deletion goes to the amphora's provider and not to us. That takes the amphorae's ports, which a loss of Octavia's database does not.
func (m Migration) Relinquished(portExists func(id string) bool) bool {
	plugged := func(a Amphora) bool { return portExists(a.PortID) }
	return m.Phase == Withdrawing || m.Phase == Rebuilding && !slices.ContainsFunc(m.Amphorae, plugged)
}

// Silent reports whether the operating statuses are still the amphora's, or are again.
func (m Migration) Silent() bool { return m.FromAmphora() && m.Phase != Moved && m.Phase != Finishing }

// Source is what Octavia's database has about a load balancer.
type Source struct {
	ID           string       `json:"id"`
	Name         string       `json:"name"`
	ProjectID    string       `json:"project_id"`
	Provider     Provider     `json:"provider"`
	Provisioning Provisioning `json:"provisioning_status"`
	// Lock is that of the migration which has made it pending, if one has.
	Lock string `json:"lock"`
	// Digest changes with anything that the tenant can configure.
	Digest        string          `json:"digest"`
	Amphorae      []SourceAmphora `json:"amphorae"`
	ServerGroupID string          `json:"server_group_id"`
	// Asked means that the amphorae have been asked which of them has the VIP. A plan saves that time.
	Asked bool `json:"asked"`
	// ComputeFlavor is the size of machine that its flavor asks for, if it does.
	ComputeFlavor string `json:"compute_flavor"`
	SRIOV         bool   `json:"sriov"`
	// HashesPorts means that a pool has the algorithm SOURCE_IP_PORT, which the amphora lacks.
	HashesPorts bool `json:"hashes_ports"`
	// Online lists the members that have that status.
	Online []string `json:"online"`
	// Traffic is by listener.
	Traffic map[string]SourceTraffic `json:"traffic"`
}

type SourceAmphora struct {
	ID        string `json:"id"`
	ComputeID string `json:"compute_id"`
	PortID    string `json:"port_id"`
	Backup    bool   `json:"backup"`
	// Parked means that the health manager does not know it. Ready means that it is parked or in service.
	Parked bool `json:"parked"`
	Ready  bool `json:"ready"`
	// Heard means that it has sent a heartbeat since its record last changed.
	Heard bool `json:"heard"`
	// Expired means that its certificate has, or nearly, so that Octavia could no longer change it.
	Expired bool `json:"expired"`
	// Holds means that it has been asked, and has the VIP.
	Holds bool `json:"holds"`
}

// SourceTraffic counts a listener's connections. UDP flows never count as open.
type SourceTraffic struct {
	AmphoraTotal uint64 `json:"amphora_total"`
	AmphoraOpen  uint64 `json:"amphora_open"`
	ProxiesTotal uint64 `json:"proxies_total"`
	ProxiesOpen  uint64 `json:"proxies_open"`
}

// Survey is what a daemon finds about a load balancer that is to move.
type Survey struct {
	// Migration has no phase and no lock yet.
	Migration Migration `json:"migration"`
	// Blockers keep it from moving, and Differences do not. Each says what to do, if anything can be done.
	Blockers    []string `json:"blockers"`
	Differences []string `json:"differences"`
}

// SurveyRequest is the body of POST /v1/migrations/survey.
type SurveyRequest struct {
	Sources []Source `json:"sources"`
	// Admit has room kept for them. Without it, each is judged as if those before it had moved, and nothing changes.
	Admit bool `json:"admit,omitzero"`
}

// Standing is what a daemon sees of a migration now.
type Standing struct {
	// Migration has no phase if there is none.
	Migration Migration `json:"migration"`
	// Awaited says why the proxies could not yet take the clients, or do not serve them. Hopeless means that waiting cannot help.
	Awaited  string `json:"awaited,omitzero"`
	Hopeless bool   `json:"hopeless,omitzero"`
	// Unproven names, by id, the monitored members that have not passed the proxies' checks.
	Unproven map[string]string `json:"unproven,omitempty"`
	// Announced means that the phase's announcements have begun.
	Announced bool `json:"announced,omitzero"`
	// Remains means that rows or proxies' ports exist.
	Remains bool `json:"remains,omitzero"`
	// NeedsAgents means that the provider ovn could not serve it.
	NeedsAgents bool `json:"needs_agents,omitzero"`
}

// RecordRequest is the body of POST /v1/migrations/{id}/record. A migration with no phase stands for none.
type RecordRequest struct {
	Old Migration `json:"old"`
	New Migration `json:"new"`
}
