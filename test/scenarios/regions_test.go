package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"ovnlb/test/cloud"
)

// The catalog's first internal endpoint is another region's.
func TestRecoveryFindsTheOctaviaOfThisRegion(t *testing.T) {
	for name, region := range map[string]string{"named in [neutron] only": "RegionOne", "named nowhere": ""} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, cloud.Options{}, verifying)
			s.Configure(cloud.Settings{
				"service_auth.region_name": "", "service_auth.valid_interfaces": "",
				"neutron.region_name": region, "neutron.endpoint_override": s.NeutronURL,
			})
			s.killWithWork()

			s.start()

			s.converge()
		})
	}
}

func TestSyncFailsAgainstAnotherRegionsOctavia(t *testing.T) {
	s := running(t, cloud.Settings{"service_auth.region_name": "Elsewhere"})
	lb := s.create(s.web())

	result := s.sync(cloud.Fields{"remove_orphans": true})[lb.ID]

	assert.Equal(t, "failed", result.Outcome)
	assert.Contains(t, result.Error, "region_name")
	assert.Len(t, s.rows(lb), 1)
}
