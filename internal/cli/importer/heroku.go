package importer

import (
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/belay-run/belay/internal/core/model"
)

// This file runs a Procfile's line as Heroku does, or says where belay cannot.

// herokuStopTimeout is the time from SIGTERM to SIGKILL on Heroku.
const herokuStopTimeout = 30 * time.Second

// bashCommand has bash run a line, after the folder's own start scripts.
func bashCommand(folder, line string) *model.Command {
	if exists(filepath.Join(folder, ".profile")) {
		line = ". ./.profile; " + line
	}
	if scripts, _ := filepath.Glob(filepath.Join(folder, ".profile.d", "*.sh")); len(scripts) > 0 {
		line = `for script in ./.profile.d/*.sh; do . "$script"; done; ` + line
	}
	return &model.Command{Args: []string{"bash", "-c", model.Escape(line)}}
}

var (
	portAssignment = regexp.MustCompile(`(^|[\s;&("'])PORT=(\d+\b|"\d+"|'\d+')`)
	portVariable   = regexp.MustCompile(`\$\{?PORT\b`)
	// listenFlag is in a line's last command, since those before it may wait for another program's port.
	listenFlag = regexp.MustCompile(
		`(\s(?:--port|--server\.port|-Dserver\.port|-p)[ =]|\s(?:--bind|-b)[ =][\w.]*:|[\s/=]0\.0\.0\.0:)` +
			`\d{2,5}\b([^;&|']*)$`)
	// lastOperand is a number that ends a line and is no flag's value, as in "http.server 3000".
	lastOperand = regexp.MustCompile(`(\s[^-\s]\S*\s+)(\d+)$`)
	dynoOnly    = regexp.MustCompile(`\$\{?(DYNO|HOME|HEROKU_\w+)\b|(^|[\s=:])/app/`)
)

// usePortVariable has a line use the port that belay chooses, in place of one that it writes out.
func (im *importer) usePortVariable(about noteTarget, p process) string {
	line := portAssignment.ReplaceAllString(p.command, `${1}PORT=$$PORT`)
	if p.is("web") && !portVariable.MatchString(line) {
		line = listenFlag.ReplaceAllString(line, `${1}$$PORT${2}`)
	}
	if assigned := portAssignment.FindStringSubmatch(p.command); assigned != nil {
		if last := lastOperand.FindStringSubmatch(line); last != nil && last[2] == strings.Trim(assigned[2], `"'`) {
			line = lastOperand.ReplaceAllString(line, `${1}$$PORT`)
		}
	}
	switch {
	case line != p.command:
		im.note(about,
			"its fixed port became $PORT, since belay chooses a port for each instance and sends requests there")
	case p.is("web") && !portVariable.MatchString(line):
		im.note(about,
			"the line does not pass $PORT, so the program has to read it; on any other port it never becomes ready")
	case !p.is("web") && portVariable.MatchString(line):
		im.note(about, "nothing can reach its $PORT, since only web gets a route; "+
			"add routes, or give its callers ${app.%s}", about.app)
	}
	return line
}

// noteDyno names what a line takes from a dyno, and an instance does not have.
func (im *importer) noteDyno(about noteTarget, line string) {
	if match := dynoOnly.FindString(line); match != "" {
		name := strings.ReplaceAll(strings.TrimLeft(match, " \t=:"), "{", "")
		im.note(about,
			"%s is not as on Heroku: the app's folder is the working folder, and is neither /app nor $HOME, "+
				"and $BELAY_APP and $BELAY_INDEX name an instance", name)
	}
}

// noteHerokuDefaults names the differences that hold for every Procfile.
func (im *importer) noteHerokuDefaults(f file, apps []*app) {
	about := noteTarget{position: f.at(0)}
	im.note(about, "belay runs no buildpack: the folder is uploaded as it is, so build it first, "+
		"and install bash and its runtime on the cells; "+
		"config vars, add-ons and variables such as DYNO and WEB_CONCURRENCY are not set")
	im.note(about, "SIGTERM goes to an instance's main process first, where Heroku sends it to every process at once; "+
		"stop_timeout is Heroku's 30s")
	im.note(about,
		"a change starts the new instance before the old one stops, where Heroku by default stops it first; "+
			"write strategy: recreate if two must never run at once, as for a clock")
	var workers []string
	for _, a := range apps {
		if a.Instances == nil && len(a.Routes) == 0 {
			workers = append(workers, a.Name)
		}
	}
	if len(workers) > 0 {
		im.note(about, "each of %s starts with one instance, where Heroku starts only web; "+
			"write instances: 0 for one that should not", firstFew(workers))
	}
}
