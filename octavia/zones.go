package octavia

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/octavia/models"
)

// Zones returns the chassis' availability zones that one of Octavia's stands for.
func (r REST) Zones(ctx context.Context, name string) ([]string, error) {
	var shown struct {
		Zone struct {
			ProfileID string `json:"availability_zone_profile_id"`
		} `json:"availability_zone"`
		Profile struct {
			Data string `json:"availability_zone_data"`
		} `json:"availability_zone_profile"`
	}
	var zone models.Zone
	err := r.get(ctx, &shown, nil, "availabilityzones", url.PathEscape(name))
	if err == nil {
		err = r.get(ctx, &shown, nil, "availabilityzoneprofiles", shown.Zone.ProfileID)
	}
	if errors.Is(err, messages.ErrNotFound) { // It is not the load balancer that is missing.
		return nil, fmt.Errorf("the availability zone %.80q is not in Octavia", name)
	} else if err == nil {
		err = json.Unmarshal([]byte(shown.Profile.Data), &zone)
	}
	return zone.Zones, err
}
