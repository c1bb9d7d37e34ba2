package node

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/kinds/membercmd"
)

// When a replica moves, Solr closes the old core before its peers learn of that. A peer tries another replica if it
// gets 404, but the Jetty of Solr 10.0 answers a POST to a missing core with 405, which fails the query. These two
// files make it 404, by giving 405 an error page that does not exist. They leave the installation as it is.

const (
	jettyServerFile = tmpFolder + "/jetty.xml"
	jettyServer     = `<?xml version="1.0"?>
<!DOCTYPE Configure PUBLIC "-//Jetty//Configure//EN" "https://jetty.org/configure_10_0.dtd">
<Configure id="Server" class="org.eclipse.jetty.server.Server">
  <Ref refid="DeploymentManager">
    <Call name="getBean">
      <Arg><Get class="org.eclipse.jetty.deploy.providers.ContextProvider" name="class"/></Arg>
      <Set name="monitoredDirName"><SystemProperty name="java.io.tmpdir"/>/contexts</Set>
    </Call>
  </Ref>
</Configure>
`
	jettyContextFile = "contexts/solr-jetty-context.xml"
	jettyErrorPage   = `<Get name="errorHandler"><Call name="addErrorPage">` +
		`<Arg type="int">405</Arg><Arg>/no-such-core</Arg></Call></Get>`
)

// patchJetty returns the arguments for Solr's script. They are none for an installation that sets Jetty up in
// another way, or serves more than Solr.
func (m *member) patchJetty(home string) ([]string, error) {
	server, _ := os.ReadFile(filepath.Join(home, "server/etc/jetty.xml"))
	original, _ := os.ReadFile(filepath.Join(home, "server", jettyContextFile))
	contexts := membercmd.ListFolder(home, "server", filepath.Dir(jettyContextFile))
	end := bytes.LastIndex(original, []byte("</Configure>"))
	usualSetup := bytes.Contains(server, []byte(`id="DeploymentManager"`)) &&
		bytes.Contains(server, []byte("providers.ContextProvider"))
	if end < 0 || len(contexts) != 1 || !usualSetup {
		return nil, nil
	}
	patched := m.path(tmpFolder + "/" + jettyContextFile)
	// The script splits this argument at spaces, and then matches it as a pattern.
	pattern := strings.NewReplacer(" ", "?", "[", "?", `\`, "?").Replace(m.path(jettyServerFile))
	return []string{"--jettyconfig", pattern}, errors.Join(
		os.Mkdir(filepath.Dir(patched), 0o700),
		os.WriteFile(patched, []byte(string(original[:end])+jettyErrorPage+string(original[end:])), 0o600),
		os.WriteFile(m.path(jettyServerFile), []byte(jettyServer), 0o600),
	)
}
