package keystone

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"ovnlb/octavia/config"
)

// secretOptions maps each auth_type that logs in to the option that holds its secret.
var secretOptions = map[string]string{
	"password":                "password",
	"v3password":              "password",
	"token":                   "token",
	"v3token":                 "token",
	"v3applicationcredential": "application_credential_secret",
}

// authOptions builds the login. As in keystoneauth, an ID wins over a name, and options of other
// plugins are ignored; gophercloud would refuse both.
func authOptions(s config.Service) (*tokens.AuthOptions, error) {
	secret, known := secretOptions[s.AuthType]
	switch {
	case s.AuthType == "":
		return nil, missing(s, "auth_type")
	case !known:
		return nil, fmt.Errorf("%w: %s is %q; ovnlb supports %s and none", ErrNotConfigured,
			s.Origin("auth_type"), s.AuthType, strings.Join(slices.Sorted(maps.Keys(secretOptions)), ", "))
	case s.AuthURL == "":
		return nil, missing(s, "auth_url")
	}

	var o tokens.AuthOptions
	var err error
	switch secret {
	case "password":
		o.Password = string(s.Password)
		if err = setUser(&o, s); err == nil {
			o.Scope, err = scope(s)
		}
	case "token":
		o.TokenID = string(s.Token)
		o.Scope, err = scope(s)
	default:
		o.ApplicationCredentialSecret = string(s.ApplicationCredentialSecret)
		o.ApplicationCredentialID, o.ApplicationCredentialName = idOrName(s.ApplicationCredential)
		if o.ApplicationCredentialName != "" {
			err = setUser(&o, s)
		} else if o.ApplicationCredentialID == "" {
			err = missing(s, "application_credential_id")
		}
	}
	if o.Password == "" && o.TokenID == "" && o.ApplicationCredentialSecret == "" {
		return nil, missing(s, secret)
	}
	return &o, err
}

func setUser(o *tokens.AuthOptions, s config.Service) error {
	o.UserID, o.Username = idOrName(s.User)
	switch {
	case o.UserID != "":
		return nil
	case o.Username == "":
		return missing(s, "username")
	case s.UserDomain == config.Ref{}:
		return missing(s, "user_domain_name")
	}
	o.DomainID, o.DomainName = idOrName(s.UserDomain)
	return nil
}

// scope is empty if nothing asks for one; Keystone then takes the user's default project.
func scope(s config.Service) (tokens.Scope, error) {
	var scope tokens.Scope
	switch {
	case s.TrustID != "":
		scope.TrustID = s.TrustID
	case s.Project.ID != "":
		scope.ProjectID = s.Project.ID
	case s.Project.Name != "":
		if s.ProjectDomain == (config.Ref{}) {
			return scope, missing(s, "project_domain_name")
		}
		scope.ProjectName = s.Project.Name
		scope.DomainID, scope.DomainName = idOrName(s.ProjectDomain)
	case s.Domain != config.Ref{}:
		scope.DomainID, scope.DomainName = idOrName(s.Domain)
	default:
		scope.System = s.SystemScope == "all"
	}
	return scope, nil
}

func idOrName(ref config.Ref) (id, name string) {
	if ref.ID != "" {
		return ref.ID, ""
	}
	return "", ref.Name
}

func missing(s config.Service, option string) error {
	return fmt.Errorf("%w: %s is not set", ErrNotConfigured, s.Origin(option))
}
