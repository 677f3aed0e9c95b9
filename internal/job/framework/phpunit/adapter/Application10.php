<?php

declare(strict_types=1);

namespace Ptb;

use DOMDocument;
use DOMElement;
use DOMXPath;
use PHPUnit\Event\Facade;
use PHPUnit\TestRunner\TestResult\Facade as Result;
use PHPUnit\TextUI\Application;
use PHPUnit\TextUI\Configuration\Configuration;
use PHPUnit\TextUI\Configuration\Registry;

/** Runs a batch with PHPUnit 10 or later. It gets a copy of its configuration, whose test suites have only the batch's files. */
final class Application10
{
    /**
     * What can fail a run in which no case has failed, by the end of its option's name, as in failOnRisky.
     * Each has the methods of TestResult that tell of it, of which the first that this version has counts.
     */
    private const ISSUES = [
        'Deprecation' => ['hasPhpOrUserDeprecations', 'hasDeprecations'],
        'Incomplete' => ['hasIncompleteTests'],
        'Notice' => ['hasNotices'],
        'PhpunitDeprecation' => ['hasPhpunitDeprecations'],
        'PhpunitNotice' => ['hasPhpunitNotices'],
        'Risky' => ['hasRiskyTests'],
        'Skipped' => ['hasSkippedTests'],
        'Warning' => ['hasWarnings'],
    ];

    private readonly Configuration $configuration;

    public function __construct(private readonly Account $account, private readonly Coverage $coverage)
    {
        $this->configuration = Registry::get();
    }

    /** @param list<string> $argv */
    public function run(array $argv): int
    {
        $c = $this->configuration;
        if (method_exists($c, 'hasTestFilesFile') && $c->hasTestFilesFile()) {
            $this->account->refuse('--test-files-file would run its files in every batch; give that file to ptb as --list instead');
        }
        $xml = new DOMDocument();
        if ($c->hasConfigurationFile()) {
            $xml->load($c->configurationFile());
            $xml->xinclude();
        } else {
            $xml->loadXML('<phpunit/>');
        }
        $this->keepOnlyTheBatch($xml);

        // A filter may leave a batch without cases. ptb judges that for the whole run.
        $argv = array_diff($this->withoutSelection($argv), ['--fail-on-empty-test-suite', '--do-not-fail-on-empty-test-suite']);
        if (method_exists($c, 'doNotFailOnEmptyTestSuite')) {
            $argv[] = '--do-not-fail-on-empty-test-suite';
        } else {
            $xml->documentElement->setAttribute('failOnEmptyTestSuite', 'false');
        }
        if ($c->hasLogfileJunit()) {
            $this->account->report($c->logfileJunit());
        }
        Facade::instance()->registerTracer(new Tracer10($this->account, $this->coverage));
        $code = (new Application())->run([...$argv, '--configuration', $this->save($xml)]);
        if ($code === 0 || !$this->failsForAnIssue(Result::result())) {
            $this->account->sayCleanAtExit();
        }
        return $code;
    }

    /** Tells whether PHPUnit would have failed even if the failed cases had passed. */
    private function failsForAnIssue(object $result): bool
    {
        foreach (self::ISSUES as $issue => $methods) {
            $has = current(array_filter($methods, static fn (string $method): bool => method_exists($result, $method)));
            if ($has && $result->$has() && $this->failsOn($issue, false)) {
                return true;
            }
        }
        $warned = $result->hasTestRunnerTriggeredWarningEvents() || $result->hasTestTriggeredPhpunitWarningEvents();
        return $warned && $this->failsOn('PhpunitWarning', true) || $result->hasTestTriggeredPhpunitErrorEvents();
    }

    /** @param bool $otherwise the answer for a version that has no such option */
    private function failsOn(string $issue, bool $otherwise): bool
    {
        $c = $this->configuration;
        $isSet = static fn (string $option, bool $default = false): bool => method_exists($c, $option) ? $c->$option() : $default;
        return ($isSet("failOn$issue", $otherwise) || $isSet('failOnAllIssues')) && !$isSet("doNotFailOn$issue");
    }

    private function keepOnlyTheBatch(DOMDocument $xml): void
    {
        $c = $this->configuration;
        $selection = new Selection($this->account);
        $elements = iterator_to_array((new DOMXPath($xml))->query('/*/testsuites/testsuite | /*/testsuite'));
        [$included, $excluded] = $this->suiteNames();
        $suites = array_filter(
            $c->testSuite()->asArray(),
            static fn (object $suite): bool =>
                (!$included || in_array($suite->name(), $included, true)) && !in_array($suite->name(), $excluded, true)
        );

        if ($elements && !$c->hasCliArguments()) {
            $files = $selection->ofSuites($suites);
        } else {
            // The files go in a suite that is to run.
            $files = [array_key_first($suites) ?? 0 => $selection->ofPaths($c->cliArguments(), $c->testSuffixes())];
            if (!$elements) {
                $elements = [$xml->documentElement->appendChild($xml->createElement('testsuite'))];
                $elements[0]->setAttribute('name', $included[0] ?? 'CLI Arguments');
            } elseif (!$suites) {
                $this->account->refuse('the command has paths, and also selects no test suite; leave out one or the other');
            }
        }
        foreach ($elements as $i => $element) {
            $this->fill($element, $files[$i] ?? []);
        }
    }

    /** @return array{list<string>, list<string>} the suites that are included, and those that are excluded */
    private function suiteNames(): array
    {
        $c = $this->configuration;
        if (method_exists($c, 'ignoreTestSelectionInXmlConfiguration') && $c->ignoreTestSelectionInXmlConfiguration()) {
            return [[], []];
        }
        if (method_exists($c, 'includeTestSuites')) {
            return [$c->includeTestSuites(), $c->excludeTestSuites()];
        }
        return [array_filter(explode(',', $c->includeTestSuite())), explode(',', $c->excludeTestSuite())];
    }

    /** @param array<string, list<string>> $files */
    private function fill(DOMElement $suite, array $files): void
    {
        $suite->textContent = '';
        foreach ($files as $path => $groups) {
            $file = $suite->appendChild($suite->ownerDocument->createElement('file'));
            $file->textContent = $this->validInXml($path);
            if ($groups) {
                $file->setAttribute('groups', implode(',', $groups));
            }
        }
    }

    /** PHPUnit's schema wants a path to be a valid URI, which app/[id] isn't. Such a folder is named through a link. */
    private function validInXml(string $path): string
    {
        if (strpbrk(dirname($path), '[]%#') === false) {
            return $path;
        }
        $link = $this->account->folder . '/' . md5(dirname($path));
        if (!is_link($link)) {
            symlink(dirname($path), $link);
        }
        return "$link/" . basename($path);
    }

    /**
     * Removes the command's configuration and its paths.
     *
     * @param list<string> $argv
     * @return array<int, string>
     */
    private function withoutSelection(array $argv): array
    {
        foreach ($argv as $i => $arg) {
            if ($arg === '-c' || $arg === '--configuration') {
                unset($argv[$i], $argv[$i + 1]);
            } elseif (preg_match('/^(-c.|--configuration=|--no-configuration$)/', $arg)) {
                unset($argv[$i]);
            }
        }
        foreach ($this->configuration->cliArguments() as $path) {
            // An option's value may be the same word, as in: phpunit tests --coverage-filter tests
            $places = array_keys($argv, $path, true);
            $certain = array_filter($places, static fn (int $i): bool => !str_starts_with($argv[$i - 1] ?? '', '-'));
            unset($argv[$certain ? end($certain) : end($places)]);
        }
        return $argv;
    }

    /** The copy goes beside the original, since its paths are relative to its folder. ptb removes it by the link. */
    private function save(DOMDocument $xml): string
    {
        $c = $this->configuration;
        $folder = $c->hasConfigurationFile() ? dirname($c->configurationFile()) : '.';
        $path = realpath($folder) . "/.ptb-{$this->account->label}.phpunit";
        if (!symlink($path, "{$this->account->folder}/configuration") || !file_put_contents($path, $xml->saveXML())) {
            $this->account->refuse("ptb can't write the batch's copy of PHPUnit's configuration; let the job write in " . dirname($path));
        }
        return $path;
    }
}
