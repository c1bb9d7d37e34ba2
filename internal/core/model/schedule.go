package model

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	maxSchedule     = 512
	longestInterval = 366 * 24 * time.Hour
)

// scheduleFields are those of a crontab's line, with what each may hold.
var scheduleFields = []struct{ name, values string }{
	{"minute", "0 to 59"}, {"hour", "0 to 23"}, {"day of the month", "1 to 31"},
	{"month", "1 to 12, or JAN to DEC"}, {"day of the week", "0 to 7, where both are Sunday, or SUN to SAT"},
}

// Schedule says when a job runs.
type Schedule struct{ times cron.Schedule }

// Next is the first of its times after another, or zero if there is none within five years.
func (s Schedule) Next(after time.Time) time.Time { return s.times.Next(after.UTC()) }

// ParseSchedule reads cron's five fields, a name such as @daily, or an interval as in "@every 10m".
func ParseSchedule(text string) (Schedule, error) {
	const example = `write five fields as in "0 3 * * *", a name such as "@daily", or "@every 10m"`
	words := strings.Fields(text)
	switch {
	case len(words) == 0:
		return Schedule{}, invalid(example, "there is no schedule")
	case len(text) > maxSchedule:
		return Schedule{}, invalid(fmt.Sprintf("use at most %d characters", maxSchedule), "the schedule is too long")
	case strings.Contains(strings.ToUpper(words[0]), "TZ="):
		return Schedule{}, invalid("remove the zone, and give the time in UTC", "a schedule has no time zone")
	case strings.EqualFold(words[0], "@every"):
		return parseInterval(strings.Join(words[1:], " "))
	case strings.HasPrefix(words[0], "@"):
		times, err := cron.ParseStandard(strings.ToLower(strings.Join(words, " ")))
		if err != nil {
			return Schedule{}, invalid(`use @hourly, @daily, @weekly, @monthly, @yearly or "@every 10m"`,
				"%s is not the name of a schedule", Quote(text))
		}
		return Schedule{times}, nil
	case len(words) != len(scheduleFields):
		return Schedule{}, invalid(example,
			"%s is not a minute, an hour, a day of the month, a month and a day of the week", Quote(text))
	default:
		return parseFields(words)
	}
}

func parseInterval(text string) (Schedule, error) {
	switch interval, err := time.ParseDuration(text); {
	case err != nil:
		return Schedule{}, invalid(`write a number and s, m or h, as in "@every 90s" or "@every 48h"`,
			"%s is not a duration", Quote(text))
	case interval < time.Second || interval > longestInterval || interval%time.Second != 0:
		return Schedule{}, invalid("use whole seconds, from 1s to a year", "a job cannot run every %s", interval)
	default:
		return Schedule{cron.Every(interval)}, nil
	}
}

func parseFields(words []string) (Schedule, error) {
	parsed := slices.Clone(words)
	parsed[len(parsed)-1] = sundayAsZero(words[len(words)-1])
	// The parser does not say which field is wrong, so it is shown one at a time. It takes commas alone for a list.
	for i, field := range scheduleFields {
		alone := strings.Repeat("* ", i) + parsed[i] + strings.Repeat(" *", len(words)-1-i)
		if _, err := cron.ParseStandard(alone); err != nil || strings.Trim(words[i], ",") == "" {
			return Schedule{}, invalid("use "+field.values+"; or *, a list, a range or a step",
				"%s is not a valid %s", Quote(words[i]), field.name)
		}
	}
	times, err := cron.ParseStandard(strings.Join(parsed, " "))
	// Any date that exists at all comes within the five years that are searched from here.
	if err != nil || times.Next(time.Unix(0, 0).UTC()).IsZero() {
		return Schedule{}, invalid("choose a day that the month has",
			"%s would never run", Quote(strings.Join(words, " ")))
	}
	return Schedule{times}, nil
}

// weekdayRange is an item of the last field: its first day, its last day and its step.
var weekdayRange = regexp.MustCompile(`^(\w+)(?:-(\w+))?(?:/(\d{1,3}))?$`)

// sundayAsZero lists the days of each item that has Sunday as 7 or ends with it, since the parser's week ends on
// Saturday. It leaves what is malformed for the parser to refuse.
func sundayAsZero(field string) string {
	const sunday = 7
	items := strings.Split(field, ",")
	for i, item := range items {
		match := weekdayRange.FindStringSubmatch(item)
		if match == nil {
			continue
		}
		first, last := weekday(match[1]), weekday(cmp.Or(match[2], match[1]))
		step, _ := strconv.Atoi(cmp.Or(match[3], "1"))
		switch {
		case first < 0 || first > sunday || step == 0:
		case last == sunday || last == 0 && first > 0:
			var days []string
			for day := first; day <= sunday; day += step {
				days = append(days, strconv.Itoa(day%sunday))
			}
			items[i] = strings.Join(days, ",")
		case first == sunday:
			items[i] = "0" + item[len(match[1]):]
		}
	}
	return strings.Join(items, ",")
}

// weekday reads a day's number or name, and returns -1 for neither.
func weekday(text string) int {
	if day, err := strconv.Atoi(text); err == nil {
		return day
	}
	return slices.Index([]string{"SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"}, strings.ToUpper(text))
}
