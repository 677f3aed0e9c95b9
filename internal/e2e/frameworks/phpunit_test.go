package frameworks

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
	"gitlab.com/ptb-ci/ptb/internal/testkit/testsite"
)

// withEachPHPUnit runs a test with each version. It gets bash that gives a checkout that version.
func withEachPHPUnit(t *testing.T, test func(t *testing.T, install string)) {
	t.Parallel()
	for name, program := range map[string]string{"system": "phpunit", "11": os.Getenv("PTB_TEST_TOOLS") + "/phpunit-11/bin/phpunit"} {
		t.Run(name, func(t *testing.T) {
			ts.Need(t, program)
			test(t, `mkdir -p vendor/bin && ln -s "$(command -v `+program+`)" vendor/bin/phpunit`)
		})
	}
}

// phpTest is a test class whose one usual case records the class's name.
func phpTest(class, more string) string {
	return fmt.Sprintf(`<?php class %s extends PHPUnit\Framework\TestCase {
		function testRuns() { ran(static::class); $this->assertTrue(true); }
		%s }`, class, more)
}

const phpBootstrap = `<?php
function ran($name) { file_put_contents(getenv("SEEN"), $name . getenv("PTB_ADAPTER") . getenv("PTB_PHPUNIT_COVERAGE") . "\n", FILE_APPEND); }
spl_autoload_register(function ($class) { foreach (glob(__DIR__ . "/{src,tests}/$class.php", GLOB_BRACE) as $file) require_once $file; });`

func TestPHPUnitKeepsTheConfigurationsMeaning(t *testing.T) {
	jobs, _ := recipes(t, "frameworks/phpunit.md")
	withEachPHPUnit(t, func(t *testing.T, install string) {
		s := frameworkSite(t, map[string]string{
			"bootstrap.php": phpBootstrap,
			"phpunit.xml.dist": `<phpunit bootstrap="bootstrap.php" defaultTestSuite="unit" failOnEmptyTestSuite="true">
				<testsuites>
					<testsuite name="unit"><directory>tests</directory><directory suffix=".phpt">tests</directory><exclude>tests/old</exclude></testsuite>
					<testsuite name="browser"><directory>browser</directory></testsuite>
				</testsuites>
				<groups><exclude><group>slow</group></exclude></groups>
			</phpunit>`,
			"tests/-a [id] & 'é':(x)/OddTest.php": phpTest("OddTest", ""),
			"tests/CartTest.php": phpTest("CartTest", `static function sizes() { usleep(200000); return ["a b" => [1], [2]]; }
				/** @dataProvider sizes */ #[PHPUnit\Framework\Attributes\DataProvider("sizes")]
				function testSize($size) { ran("size $size"); $this->markTestSkipped(); }`),
			"tests/ChildTest.php": `<?php class ChildTest extends OtherBase {}`,
			"src/OtherBase.php":   strings.Replace(phpTest("OtherBase", ""), "class", "abstract class", 1),
			"tests/IsolatedTest.php": phpTest("IsolatedTest", `/** @runInSeparateProcess */ #[PHPUnit\Framework\Attributes\RunInSeparateProcess]
				function testApart() { ran("apart"); $this->assertTrue(true); }`),
			"tests/SlowTest.php":     strings.Replace(phpTest("SlowTest", ""), "class", `/** @group slow */ #[PHPUnit\Framework\Attributes\Group("slow")]`+"\nclass", 1),
			"tests/script.phpt":      "--TEST--\nscript\n--FILE--\n<?php require 'bootstrap.php'; ran('script'); echo 1;\n--EXPECT--\n1\n",
			"tests/old/OldTest.php":  "<?php this isn't PHP",
			"browser/LoginTest.php":  phpTest("LoginTest", ""),
			"browser/LogoutTest.php": phpTest("LogoutTest", ""),
		}, "OddTest", "CartTest", "size 1", "size 2", "ChildTest", "IsolatedTest", "apart", "script")

		job := jobOf(s, jobs["phpunit"], install).With(singleItemBatches)
		job.Script = append(job.Script, `test -z "$(find . -name '.ptb-*')"`)
		nodes, cases := s.Green(job.Parallel(2)...), 0
		s.EachFileOnce(nodes...)
		for _, r := range nodes {
			s.Omits(r.Log, "ptb: warning")
			report, _ := os.ReadFile(r.Artifacts + "/junit.xml") // a node may have had no file
			cases += strings.Count(string(report), "<testcase")
		}
		if seconds := s.Timings("test")["tests/CartTest.php"]; cases != len(s.Files) || seconds < 0.2 {
			t.Errorf("the reports have %d cases, and the file with a slow data provider took %v s", cases, seconds)
		}

		s.Files = []string{"LoginTest", "LogoutTest", "LoginTest", "LogoutTest", "LoginTest"}
		slices.Sort(s.Files)
		s.EachFileOnce(s.Green(jobOf(s, recipe{Script: []string{
			"ptb split --framework phpunit --group suite -- vendor/bin/phpunit -c phpunit.xml.dist --testsuite browser",
			"ptb split --framework phpunit --group path -- vendor/bin/phpunit browser --no-configuration --bootstrap bootstrap.php",
			"ptb split --framework phpunit --group glob --glob '**/LoginTest.php' -- vendor/bin/phpunit browser",
		}}, install))...)
	})
}

func TestPHPUnitIsRedUnlessEveryFileRan(t *testing.T) {
	withEachPHPUnit(t, func(t *testing.T, install string) {
		s := frameworkSite(t, map[string]string{
			"bootstrap.php":         phpBootstrap,
			"phpunit.xml":           `<phpunit bootstrap="bootstrap.php"><testsuite name="all"><directory suffix=".php">tests</directory></testsuite></phpunit>`,
			"tests/UnusualSpec.php": phpTest("UnusualSpec", ""),
			"tests/BrokenTest.php":  "<?php this isn't PHP",
			"tests/ExitTest.php":    phpTest("ExitTest", `function testExits() { exit(0); }`),
			"tests/FailsTest.php":   phpTest("FailsTest", `function testFails() { $this->fail("the reason"); }`),
			"tests/GoodTest.php":    phpTest("GoodTest", ""),
			"tests/HookTest.php":    phpTest("HookTest", `static function tearDownAfterClass(): void { exit(0); }`),
			"tests/NeedsTest.php": phpTest("NeedsTest", `/** @depends GoodTest::testRuns */ #[PHPUnit\Framework\Attributes\DependsExternal("GoodTest", "testRuns")]
				function testNeeds() { ran("needs"); }`),
		}, "ExitTest", "FailsTest", "GoodTest", "HookTest", "NeedsTest")
		queue := func(flags, options string) recipe {
			return recipe{Script: []string{"ptb queue --framework phpunit " + flags + " -- vendor/bin/phpunit " + options}}
		}
		r := s.Run(jobOf(s, queue("", ""), install).With(singleItemBatches))
		s.EachFileOnce(r)
		s.Red(r, 1, `also selects "tests/UnusualSpec.php", which no node runs`, "syntax error", "the reason",
			" in tests/ExitTest.php, in the case ExitTest::testExits", "exit code 0 in tests/HookTest.php",
			"NeedsTest::testNeeds didn't run, since it depends on GoodTest")
		if !strings.Contains(r.Log, "in tests/BrokenTest.php;") {
			s.Says(r.Log, `whose tests may not have run: "tests/BrokenTest.php"`)
		}

		r = s.Run(jobOf(s, queue("--glob 'tests/{Fails,Good}Test.php'", "--stop-on-failure"), install))
		s.Red(r, 1, "--stop-on options ended the run early", "tests/FailsTest.php:3")
		s.Omits(r.Log, "/adapter/")
		s.Red(s.Run(jobOf(s, queue("--glob tests/GoodTest.php", "--filter nothing"), install)), 1, "no test ran")
	})
}

func TestPHPUnitCoversEveryBatchUnderTheDriver(t *testing.T) {
	withEachPHPUnit(t, func(t *testing.T, install string) {
		s, parts := testsite.New(t), []string{"Cart", "Price", "Tax"}
		for i, part := range parts {
			s.Write("tests/"+part+"Test.php", phpTest(part+"Test", fmt.Sprintf("function testPart() { $this->assertSame(%[1]d, Shop::part(%[1]d)); }", i)))
			s.Files = append(s.Files, part+"Test")
		}
		s.Write("src/Shop.php", "<?php class Shop { static function part($n) {\n"+
			"if ($n === 0)\nreturn 0;\nif ($n === 1)\nreturn 1;\nif ($n === 2)\nreturn 2;\nreturn 3;\n} }")
		s.Write("bootstrap.php", phpBootstrap)
		s.Write("phpunit.xml", `<phpunit bootstrap="bootstrap.php"><testsuite name="all"><directory>tests</directory></testsuite>
			<logging><junit outputFile="build/junit.xml"/></logging></phpunit>`)
		const command = "vendor/bin/phpunit --coverage-filter src --coverage-text=$OUT/"
		r := s.Green(jobOf(s, recipe{Script: []string{
			"SEEN=/dev/null " + command + "plain",
			"SEEN=$OUT/$CI_JOB_ID ptb queue --framework phpunit -- " + command + "queue",
			"cp build/junit.xml $OUT",
		}}, install).With(singleItemBatches))[0]
		s.EachFileOnce(r)
		s.Says(r.Log, "batch 3")
		s.Says(testsite.Read(t, s.Out+"/plain"), "(6/7)")
		s.Says(testsite.Read(t, s.Out+"/queue"), "(6/7)")
		if cases := strings.Count(testsite.Read(t, s.Out+"/junit.xml"), "<testcase"); cases != 6 || len(s.Timings("test")) != 3 {
			t.Errorf("the report has %d cases, and ptb learned %v", cases, s.Timings("test"))
		}
	})
}

// These stand in for an old PHPUnit and for a runner built on a newer one, as far as the loading of the bootstrap script.
func TestPHPUnitRefusesWhatItCannotAccountFor(t *testing.T) {
	ts.Need(t, "php")
	s := frameworkSite(t, map[string]string{
		"CartTest.php": phpTest("CartTest", ""),
		"runner.php": `<?php namespace PHPUnit\Runner;
			class Version { static function series() { return getenv("SERIES"); } }
			require substr(end($argv), strlen("--bootstrap="));`,
	})
	for series, advice := range map[string]string{"8.5": "and this is 8.5; upgrade it", "10.4": "and this is 10.4", "11.5": "run vendor/bin/phpunit itself"} {
		s.Red(s.Run(s.Plain("ptb queue --framework phpunit -- php runner.php").With("SERIES="+series)), 1, advice)
	}

	s.Write("TaxTest.php", phpTest("TaxTest", ""))
	r := s.Run(s.Plain("ptb queue --framework phpunit -- sh -c 'php --version'").With(singleItemBatches))
	s.Red(r, 1, "never loaded ptb's adapter", "pass on the options")
	s.Omits(r.Log, "batch 2", "no account")
}

// phpFlaky has a data set and a link in a chain of dependencies that each fail the first time that they run in a round.
const phpFlaky = `static function failOnce($name) {
		ran($name);
		if (is_dir($mark = getenv("OUT") . "/$name-" . getenv("ROUND"))) return Shop::second();
		mkdir($mark); Shop::first(); self::fail("out of luck");
	}
	static function sizes() { return [getenv("ROUND") ? "a/b (é)" : "not UTF-8: \xff" => [1], [2]]; }
	/** @dataProvider sizes */ #[PHPUnit\Framework\Attributes\DataProvider("sizes")]
	function testSize($size) { $size === 1 ? self::failOnce("size1") : ran("size2"); $this->assertTrue(true); }
	function testMakes() { ran("makes"); $this->assertTrue(true); return 7; }
	/** @depends testMakes */ #[PHPUnit\Framework\Attributes\Depends("testMakes")]
	function testUses($made) { self::failOnce("uses"); $this->assertSame(7, $made); }
	/** @depends testUses */ #[PHPUnit\Framework\Attributes\Depends("testUses")]
	function testLast() { ran("last"); $this->assertTrue(true); }`

func phpRetrySite(t *testing.T, more map[string]string) *testsite.Site {
	files := map[string]string{
		"bootstrap.php":      phpBootstrap,
		"phpunit.xml":        `<phpunit bootstrap="bootstrap.php"><testsuite name="all"><directory>tests</directory></testsuite></phpunit>`,
		"src/Shop.php":       "<?php class Shop {\nstatic function first() {\nreturn 1; }\nstatic function second() {\nreturn 2; } }",
		"tests/CartTest.php": phpTest("CartTest", phpFlaky),
	}
	maps.Copy(files, more)
	return frameworkSite(t, files)
}

func TestPHPUnitRetriesCasesWithTheirDependencies(t *testing.T) {
	withEachPHPUnit(t, func(t *testing.T, install string) {
		s := phpRetrySite(t, map[string]string{"tests/TaxTest.php": phpTest("TaxTest", `function testFails() { ran("fails"); $this->fail(); }`)})
		r := s.Green(jobOf(s, recipe{Script: []string{
			"ptb queue --framework phpunit --retry-tests 2 -- vendor/bin/phpunit --filter CartTest --log-junit junit.xml --coverage-filter src --coverage-text=$OUT/coverage",
			"cp junit.xml $OUT",
		}}, install))[0]
		ranExactly(s, r, "CartTest", "last", "makes", "makes", "size1", "size1", "size2", "uses", "uses")
		s.Says(r.Log, "flaky: tests/CartTest.php: CartTest::testUses failed", "ptb:   out of luck\nptb:   "+r.Checkout+"/tests/CartTest.php:6")
		ts.Check(s, s.Repeats(r, "CartTest::testSize", []string{install}, "size1"))
		ts.Check(s, s.Repeats(r, "CartTest::testUses", []string{install}, "CartTest", "size1", "size2", "makes", "uses"))
		s.Says(testsite.Read(t, s.Out+"/coverage"), "100.00% (2/2)")
		report := testsite.Read(t, s.Out+"/junit.xml")
		if s.Omits(report, "<failure", "<skipped"); strings.Count(report, "<testcase") != 6 {
			t.Errorf("want six cases in %s", report)
		}

		job := jobOf(s, recipe{Script: []string{"ptb split --framework phpunit --replay failed -- vendor/bin/phpunit"}}, install).With("ROUND=replay")
		r = s.Run(job)
		ranExactly(s, r, "CartTest", "TaxTest", "fails", "makes", "size1", "size2", "uses")
		ts.Check(s, s.Repeats(r, "a/b (é)", []string{install, "export ROUND=again"}, "size1"))
		r = s.Run(job.Retry().With("PTB_RETRY_TESTS=1"))
		s.Red(r, 1)
		ranExactly(s, r, "fails", "fails", "last", "makes", "size1", "uses")
	})
}

func TestPHPUnitRetriesNoFailureOutsideACase(t *testing.T) {
	withEachPHPUnit(t, func(t *testing.T, install string) {
		others := map[string]string{
			"Before": `static function setUpBeforeClass(): void { throw new Exception("no database"); }`,
			"After":  `static function tearDownAfterClass(): void { throw new Exception("no database"); }`,
			"Risky":  `function testAssertsNothing() {}`,
			"Exits":  `static function setUpBeforeClass(): void { register_shutdown_function(function () { exit(1); }); }`,
			"Needs": `/** @depends CartTest::testUses */ #[PHPUnit\Framework\Attributes\DependsExternal("CartTest", "testUses")]
				function testNeeds() { $this->fail(); }`,
			"Provider": `static function rows() { throw new Exception("no rows"); }
				/** @dataProvider rows */ #[PHPUnit\Framework\Attributes\DataProvider("rows")] function testRow() {}`,
		}
		files := map[string]string{}
		for name, body := range others {
			files["tests/"+name+"Test.php"] = phpTest(name+"Test", body)
		}
		s := phpRetrySite(t, files)
		for name := range others {
			script := "ptb split --framework phpunit --retry-tests 1 --glob 'tests/{Cart," + name + "}Test.php' -- vendor/bin/phpunit --fail-on-risky || exit 1"
			r := s.Run(jobOf(s, recipe{Script: []string{script}}, install).With("ROUND=" + name))
			s.Red(r, 1, "out of luck", "failed outside any case")
			s.Omits(r.Log, "retry 1 of 1")
		}
	})
}
