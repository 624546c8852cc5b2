package keystone

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"ovnlb/octavia/config"
)

// endpoints returns the API's possible roots, the likeliest first: that of endpoint_override, or
// else one for each region of the catalog that the configuration allows.
func endpoints(service config.Service, serviceType string, catalog *tokens.ServiceCatalog) ([]string, error) {
	if service.EndpointOverride != "" {
		root, err := apiRoot(service.EndpointOverride, service.Origin("endpoint_override"))
		return []string{root}, err
	}
	if catalog == nil {
		return nil, missing(service, "endpoint_override")
	}
	if len(catalog.Entries) == 0 {
		return nil, fmt.Errorf("%w: the token has no catalog, as happens without a scope; set %s",
			ErrNotConfigured, service.Origin("project_name"))
	}
	var offered []tokens.Endpoint
	for _, entry := range catalog.Entries {
		if entry.Type == serviceType && (service.Name == "" || entry.Name == service.Name) {
			offered = append(offered, entry.Endpoints...)
		}
	}
	var roots []string
	var unusable error
	taken := map[string]bool{}
	for _, region := range []string{cmp.Or(service.Region, service.LikelyRegion), service.Region} {
		for _, wanted := range service.Interfaces {
			for _, e := range offered {
				elsewhere := region != "" && region != e.RegionID && region != e.Region
				if e.Interface != wanted || taken[e.RegionID] || elsewhere {
					continue
				}
				taken[e.RegionID] = true
				if root, err := apiRoot(e.URL, "the catalog's "+serviceType+" endpoint"); err != nil {
					unusable = err
				} else {
					roots = append(roots, root)
				}
			}
		}
	}
	if len(roots) > 0 {
		return roots, nil
	}
	return nil, cmp.Or(unusable, noEndpoint(service, serviceType, offered))
}

func noEndpoint(service config.Service, serviceType string, offered []tokens.Endpoint) error {
	if len(offered) == 0 {
		kind := serviceType + " service"
		if service.Name != "" {
			kind += fmt.Sprintf(" named %q (%s)", service.Name, service.Origin("service_name"))
		}
		return fmt.Errorf("%w: the catalog has no %s; register it, or set %s",
			ErrNotConfigured, kind, service.Origin("endpoint_override"))
	}
	choices := make([]string, len(offered))
	for i, e := range offered {
		choices[i] = fmt.Sprintf("%s in %q", e.Interface, e.RegionID)
	}
	return fmt.Errorf("%w: no %s endpoint matches %s (%s) and %s (%q); the catalog has %s",
		ErrNotConfigured, serviceType, service.Origin("valid_interfaces"), strings.Join(service.Interfaces, ", "),
		service.Origin("region_name"), service.Region, strings.Join(choices, ", "))
}

var version = regexp.MustCompile(`(/v\d+(\.\d+)?)?/*$`)

// apiRoot returns an address without its version, if it ends in one, and with a final slash.
// Its errors do not quote the address, which may hold a password.
func apiRoot(address, origin string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return "", fmt.Errorf("%s is not an http:// or https:// address", origin)
	}
	if u.User != nil {
		return "", fmt.Errorf("%s must not hold a user or password", origin)
	}
	return u.Scheme + "://" + u.Host + version.ReplaceAllString(u.EscapedPath(), "") + "/", nil
}
