package inspect

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"ovnlb/messages"
)

var (
	loadBalancersByStatus = prometheus.NewDesc("ovnlb_load_balancers_by_status",
		"Load balancers in OVN, by operating status.", []string{"status"}, nil)
	membersByStatus = prometheus.NewDesc("ovnlb_members_by_status",
		"Members in OVN, by operating status.", []string{"status"}, nil)
	loadBalancersByProvisioning = prometheus.NewDesc("ovnlb_load_balancers_by_provisioning_status",
		"Load balancers that are not ACTIVE in Octavia. It is missing while Octavia's API does not answer.",
		[]string{"status"}, nil)
	certificatesByValidity = prometheus.NewDesc("ovnlb_certificates",
		"Certificates, authorities and CRLs of listeners and pools. Those that end within 14 days are expiring.", []string{"state"}, nil)
)

// StatusCounts returns the metrics that count load balancers and members.
func (r Routes) StatusCounts() prometheus.Collector { return statusCounts{r} }

type statusCounts struct{ routes Routes }

func (statusCounts) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- loadBalancersByStatus
	descriptions <- membersByStatus
	descriptions <- loadBalancersByProvisioning
	descriptions <- certificatesByValidity
}

func (c statusCounts) Collect(metrics chan<- prometheus.Metric) {
	counts := map[messages.Kind]map[messages.Operating]float64{
		messages.KindLoadBalancer: {messages.Online: 0, messages.Degraded: 0, messages.Down: 0, messages.Offline: 0},
		messages.KindMember: {
			messages.Online: 0, messages.Down: 0, messages.Offline: 0, messages.Draining: 0, messages.NoMonitor: 0,
		},
	}
	for stored := range c.routes.loadBalancers {
		for object, status := range stored.Tree() {
			if byStatus := counts[object.Kind]; byStatus != nil {
				byStatus[status]++
			}
		}
	}
	sendCounts(metrics, loadBalancersByStatus, counts[messages.KindLoadBalancer])
	sendCounts(metrics, membersByStatus, counts[messages.KindMember])
	byValidity := map[Validity]float64{Valid: 0, Expiring: 0, Expired: 0, Unread: 0}
	for _, certificate := range c.routes.certificates() {
		byValidity[certificate.Validity]++
	}
	sendCounts(metrics, certificatesByValidity, byValidity)

	unsettled, err := c.routes.Octavia.unsettled.Get(context.Background(), forScrapes)
	if err != nil {
		return
	}
	byProvisioning := map[messages.Provisioning]float64{}
	for _, status := range unsettledStatuses {
		byProvisioning[status] = 0
	}
	for _, summary := range unsettled {
		byProvisioning[summary.Provisioning]++
	}
	sendCounts(metrics, loadBalancersByProvisioning, byProvisioning)
}

func sendCounts[S ~string](metrics chan<- prometheus.Metric, description *prometheus.Desc, counts map[S]float64) {
	for status, count := range counts {
		metrics <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, count, string(status))
	}
}
