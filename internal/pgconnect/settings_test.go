package pgconnect

import (
	"crypto/tls"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Every keyword that PQconndefaults of PostgreSQL 18 gives, apart from service, and
// the three that only older versions have.
const everySetting = `user=u password=p passfile=/none channel_binding=prefer connect_timeout=5 dbname=d host=db
	hostaddr=127.0.0.1 port=5432 client_encoding=auto options='-c geqo=off' application_name='' fallback_application_name=app
	keepalives=1 keepalives_idle=1 keepalives_interval=1 keepalives_count=1 tcp_user_timeout=1000
	sslmode=prefer sslnegotiation=postgres sslcompression=0 sslcert='' sslkey='' sslcertmode=allow sslpassword=x
	sslrootcert='' sslcrl='' sslcrldir='' sslsni=1 requirepeer='' require_auth=scram-sha-256
	min_protocol_version=3.0 max_protocol_version=latest ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=TLSv1.3
	gssencmode=prefer krbsrvname=postgres gsslib=gssapi gssdelegation=0 replication=false
	target_session_attrs=any load_balance_hosts=random scram_client_key='' scram_server_key=''
	oauth_issuer=i oauth_client_id=i oauth_client_secret=s oauth_scope=s sslkeylogfile=/none
	authtype=x tty=x requiressl=0`

func TestOnlyServerSettingsReachTheServer(t *testing.T) {
	assert.Equal(t, map[string]string{"application_name": "app", "client_encoding": "UTF8", "options": "-c geqo=off"},
		configOf(t, Options{DSN: everySetting}).RuntimeParams)
}

func TestSettingsThatCannotBeHonouredAreErrors(t *testing.T) {
	for setting, cause := range map[string]string{
		"sslcrldir=x":                      "sslcrldir is not supported",
		"requirepeer=postgres":             "requirepeer is not supported",
		"gssencmode=require":               "gssencmode is supported only with one of the values disable, prefer",
		"replication=database":             "replication is supported only with",
		"scram_client_key=hunter2":         "scram_client_key is not supported",
		"scram_server_key=hunter2":         "scram_server_key is not supported",
		"ssl_min_protocol_version=1.3":     "ssl_min_protocol_version is none of",
		"ssl_max_protocol_version=SSLv3":   "ssl_max_protocol_version is none of",
		"ssl_max_protocol_version=TLSv1.1": "is below ssl_min_protocol_version",
		"requiressl=1 sslmode=disable":     "contradicts",
	} {
		wantRejected(t, "host=db "+setting, cause)
	}
}

func TestTheEnvironmentCountsUnlessTheDSNOverridesIt(t *testing.T) {
	for variable, override := range map[string]string{
		"PGSSLCRL": "sslcrl=''", "PGSSLCRLDIR": "sslcrldir=''", "PGREQUIREPEER": "requirepeer=''", "PGGSSENCMODE": "gssencmode=disable",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "require")
			_, err := New(Options{DSN: "host=db"})
			assert.ErrorContains(t, err, variable)
			configOf(t, Options{DSN: "host=db " + override})
		})
	}
}

func TestTLSSettingsApplyToEveryHost(t *testing.T) {
	t.Setenv("PGSSLMINPROTOCOLVERSION", "tlsv1.3")
	c := configOf(t, Options{DSN: "host=a,b sslmode=allow requiressl=1"})
	require.Len(t, c.Fallbacks, 1, "no attempt without TLS is left")
	versions := map[string]uint16{c.Host: c.TLSConfig.MinVersion, c.Fallbacks[0].Host: c.Fallbacks[0].TLSConfig.MinVersion}
	assert.Equal(t, []string{"a", "b"}, slices.Sorted(maps.Keys(versions)))
	assert.Equal(t, []uint16{tls.VersionTLS13, tls.VersionTLS13}, slices.Collect(maps.Values(versions)))
}

func TestTheDefaultRevocationListIsNotIgnored(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	require.NoError(t, os.Mkdir(filepath.Join(home, ".postgresql"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".postgresql", "root.crl"), nil, 0o600))

	configOf(t, Options{DSN: "host=db sslmode=require"}) // verifies nothing
	_, err := New(Options{DSN: "host=db sslrootcert=system"})
	assert.ErrorContains(t, err, "root.crl")
}
