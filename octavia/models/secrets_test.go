package models

import (
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"ovnlb/messages"
)

func terminating(t *testing.T, fields string) (Listener, messages.Listener) {
	var model Listener
	const common = `{"listener_id":"l","protocol":"TERMINATED_HTTPS","protocol_port":443,%s}`
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, common, fields), &model))
	listener, err := model.Convert()
	require.NoError(t, err)
	return model, listener
}

func TestAConvertedListenerHoldsOnlyDigestsOfItsSecrets(t *testing.T) {
	model, listener := terminating(t, `"default_tls_container_ref":"r",
		"default_tls_container_data":{"certificate":"LEAF\n","intermediates":["CHAIN"],"private_key":"PRIVATE\n\n"}`)

	require.Equal(t, []messages.Secret{"LEAF\nCHAIN\nPRIVATE\n"}, model.Secrets())
	assert.Equal(t, model.Secrets()[0].ID(), listener.Settings.Certificate)
	stored, err := json.Marshal(listener)
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%s %v %+v %#v", stored, model, model, model), "PRIVATE")
}

func TestASecretThatIsOnlyNamedIsUnread(t *testing.T) {
	_, listener := terminating(t, `"client_crl_container_ref":"r","sni_container_refs":["a"]`)
	assert.Equal(t, []messages.SecretID{messages.SecretUnread, messages.SecretUnread}, listener.Settings.SecretIDs())
}

func TestOnlyHeadersThatAreTrueAreInserted(t *testing.T) {
	_, listener := terminating(t, `"insert_headers":{"X-Forwarded-Port":"True","X-Forwarded-For":"true","X-SSL-Issuer":"false"}`)
	assert.Equal(t, []string{"X-Forwarded-For", "X-Forwarded-Port"}, listener.Settings.Headers)
}
