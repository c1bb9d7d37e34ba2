package rabbitmq_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/belay-run/belay/test/registry"
)

const serverName = "mq.example.com"

// certificates returns a new authority's, and one that it has signed with its key, as PEM.
func certificates(t *testing.T) (ca, cert, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(kind string, der []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
	}
	authority := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	sign := func(template *x509.Certificate) []byte {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, authority, private.Public(), private)
		return encode("CERTIFICATE", der, err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	return sign(authority), sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: serverName},
		DNSNames: []string{serverName},
	}), encode("PRIVATE KEY", der, err)
}

const secured = `metadata:
  name: mq
  namespace: shop
  labels: {rabbitmq.com/pauseReconciliation: "%t"}
spec:
  image: %s
  imagePullSecrets: [{name: login}]
  resources: {limits: {memory: 1Gi}}
  tls: {secretName: cert, caSecretName: cert, disableNonTLSListeners: %t}
  rabbitmq:
    additionalPlugins: [rabbitmq_web_mqtt, rabbitmq_web_stomp, rabbitmq_stream]
    additionalConfig: load_definitions = /etc/rabbitmq/definitions.json
    advancedConfig: "[{rabbit, [{channel_max, 100}]}]."
    envConfig: MAX_NUMBER_OF_PROCESSES=65536
    erlangInetConfig: '{host, {127,1,2,3}, ["other.test"]}.'
  override:
    statefulSet:
      spec:
        template:
          spec:
            volumes: [{name: definitions, configMap: {name: definitions}}]
            containers:
            - name: rabbitmq
              volumeMounts: [{name: definitions, mountPath: /etc/rabbitmq/definitions.json, subPath: all}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: definitions}
data:
  all: |
    {"vhosts": [{"name": "shop"}], "users": [{"name": "clerk", "password": "counter", "tags": []}],
     "permissions": [{"user": "clerk", "vhost": "shop", "configure": ".*", "read": ".*", "write": ".*"}]}
---
apiVersion: v1
kind: Secret
metadata: {name: cert}
data: {tls.key: %s}
stringData: {tls.crt: %q, ca.crt: %q}
`

func TestOneNodeFromAnImageWithTLSAndMountedFiles(t *testing.T) {
	r := newRig(t)
	r.Containerd()
	images := registry.New(t)
	image := images.Push("private/rabbitmq:4", officialImage(t))
	ca, cert, key := certificates(t)
	manifest := func(paused, onlyTLS bool) string {
		return fmt.Sprintf(secured, paused, image, onlyTLS, base64.StdEncoding.EncodeToString(key), cert,
			ca) + images.Secret("login")
	}
	// Given an authority, RabbitMQ wants a certificate of the client too. The server's will do.
	connect := func(address string, use func(*amqp.Channel) error) {
		t.Helper()
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			t.Fatal(err)
		}
		config := &tls.Config{
			RootCAs:      x509.NewCertPool(),
			ServerName:   serverName,
			Certificates: []tls.Certificate{pair},
		}
		config.RootCAs.AppendCertsFromPEM(ca)
		connection, err := amqp.DialTLS("amqps://clerk:counter@"+address+"/shop", config)
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		channel, err := connection.Channel()
		if err == nil {
			err = use(channel)
		}
		if err != nil {
			t.Fatal(err)
		}
	}

	up := r.Up(r.write(manifest(false, true)))
	up.Says("metadata.namespace is ignored", "secret cert.tls.key: stored")
	r.awaitStatus("True     Success")
	first := r.Settled(app, 1)
	secure := []string{
		"distribution", "management-tls", "prometheus-tls", "mqtt-tls", "stomp-tls", "stream-tls", "web-mqtt-tls",
		"web-stomp-tls",
	}
	r.wantListenersInside(first[0], secure...)
	connect(first[0].Address, func(c *amqp.Channel) error {
		_, err := c.QueueDeclare("kept", true, false, false, false, nil)
		return err
	})
	const configs = `{application:get_env(rabbit, channel_max, 0), erlang:system_info(process_limit),
		inet:getaddr("other.test", inet), inet:getaddr("mq-0.mq.internal", inet),
		inet:getaddrs("mq-0", inet), application:get_env(rabbit, heartbeat, 0),
		application:get_env(rabbitmq_stream, advertised_tls_host, none)}.`
	want := fmt.Sprintf(`{100,65536,{ok,{127,1,2,3}},{ok,{%[1]s}},{ok,[{%[1]s}]},47,<<%[2]q>>}`,
		strings.ReplaceAll(up.IP, ".", ","), up.IP)
	if got := strings.Join(strings.Fields(r.tool(0, "rabbitmqctl", "eval", configs)), ""); got != want {
		t.Errorf("the configs gave %s, want %s", got, want)
	}
	// Some of the tool's processes have outlived it.
	r.Await(func() error {
		const facts = `id -u; cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>&-; ` +
			`grep -l zombie /proc/*/status; ls -d /var/lib/rabbitmq/data`
		if got := r.tool(0, "sh", "-c", facts); got != "999\n1073741824\n/var/lib/rabbitmq/data\n" {
			return fmt.Errorf("the user, the memory limit, the zombies and the data are %q", got)
		}
		return nil
	})

	ca, cert, key = certificates(t)
	plan := r.Run("plan", "-f", r.write(manifest(true, false))).Says("secret cert.tls.key: would be stored",
		"namespace is ignored", "1 instance to restart")
	shown := plan.String()
	if strings.Contains(shown, strings.Fields(string(key))[3]) || strings.Contains(shown, "BEGIN") {
		t.Errorf("a plan shows a secret: %s", shown)
	}

	// The label holds a change back. Without it the only node restarts, though it cannot keep a quorum.
	r.apply(manifest(true, false)).Exits(0)
	r.wantConditions("True True False Unknown")
	if held := r.Settled(app, 1); held[0].ID != first[0].ID {
		t.Errorf("under a pause, %+v turned into %+v", first, held)
	}
	r.apply(manifest(false, false)).Exits(0)
	second := r.Settled(app, 1)
	r.wantListenersInside(second[0],
		append(secure, "amqp-tls", "management", "prometheus", "mqtt", "stomp", "stream", "web-mqtt", "web-stomp")...)
	connect(fmt.Sprintf("%s:%d", up.IP, second[0].ExtraPorts["amqp-tls"]), func(c *amqp.Channel) error {
		_, err := c.QueueDeclarePassive("kept", true, false, false, false, nil)
		return err
	})
	r.apply(manifest(false, false)).Exits(0).Says("mq: unchanged", "secret cert.tls.key: unchanged")
}
