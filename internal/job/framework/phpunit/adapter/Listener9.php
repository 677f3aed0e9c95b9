<?php

declare(strict_types=1);

namespace Ptb;

use PHPUnit\Framework\AssertionFailedError;
use PHPUnit\Framework\ErrorTestCase;
use PHPUnit\Framework\Test;
use PHPUnit\Framework\TestCase;
use PHPUnit\Framework\TestFailure;
use PHPUnit\Framework\TestListener;
use PHPUnit\Framework\TestListenerDefaultImplementation;
use PHPUnit\Framework\TestResult;
use PHPUnit\Framework\TestSuite;
use PHPUnit\Framework\Warning;
use PHPUnit\Runner\AfterLastTestHook;
use PHPUnit\Util\Filter;
use PHPUnit\Util\Printer;
use Throwable;

/** Passes on what PHPUnit 9 says of each case. It is a Printer only so that PHPUnit calls flush. */
final class Listener9 extends Printer implements TestListener, AfterLastTestHook
{
    use TestListenerDefaultImplementation;

    /** The options that fail a run in which no case has failed, each with the method of TestResult that counts its cause. */
    public const ISSUES = [
        'failOnIncomplete' => 'notImplementedCount',
        'failOnRisky' => 'riskyCount',
        'failOnSkipped' => 'skippedCount',
        'failOnWarning' => 'warningCount',
    ];

    /** @var Account */
    private $account;
    /** @var Coverage */
    private $coverage;
    /** @var TestResult|null */
    private $result;
    /** @var array<int, string> the file of each test and suite, by its object's id */
    private $files = [];
    /** @var string */
    private $file = '';
    /** @var 'passed'|'failed'|'skipped' of the case in hand */
    private $outcome = 'passed';
    /** @var string of its first failure */
    private $message = '';
    /** @var list<string> the keys of ISSUES that the job has set */
    private $failOn = [];

    public function __construct(Account $account, Coverage $coverage)
    {
        $this->account = $account;
        $this->coverage = $coverage;
    }

    /** @param list<Test> $tests what PHPUnit has found in the file */
    public function own(string $file, array $tests): void
    {
        foreach ($tests as $test) {
            $this->files[spl_object_id($test)] = $file;
        }
    }

    public function failOn(string $option): void
    {
        $this->failOn[] = $option;
    }

    /** With --repeat, this is called for each round. */
    public function listenTo(TestResult $result): void
    {
        if ($this->result === null) {
            $this->result = $result;
            $result->addListener($this);
        }
    }

    public function startTestSuite(TestSuite $suite): void
    {
        if (isset($this->files[spl_object_id($suite)])) {
            $this->account->begin($this->file = $this->files[spl_object_id($suite)]);
        }
    }

    public function startTest(Test $test): void
    {
        $this->outcome = 'passed';
        $this->message = '';
        $this->account->begin($this->file = $this->files[spl_object_id($test)] ?? $this->file, self::id($test));
    }

    public function addError(Test $test, Throwable $t, float $time): void
    {
        $this->fail($test, $t);
    }

    public function addFailure(Test $test, AssertionFailedError $e, float $time): void
    {
        $this->fail($test, $e);
    }

    public function addWarning(Test $test, Warning $e, float $time): void
    {
        $this->account->checkSkip(self::id($test), $e->getMessage());
    }

    public function addIncompleteTest(Test $test, Throwable $t, float $time): void
    {
        $this->outcome = $this->outcome === 'failed' ? 'failed' : 'skipped';
    }

    public function addSkippedTest(Test $test, Throwable $t, float $time): void
    {
        $this->addIncompleteTest($test, $t, $time);
        $this->account->checkSkip(self::id($test), $t->getMessage());
    }

    public function endTest(Test $test, float $time): void
    {
        $this->account->end($this->outcome, $this->file, self::id($test), $this->message);
    }

    public function executeAfterLastTest(): void
    {
        $this->account->finish($this->result && $this->result->shouldStop());
        if ($this->result && $this->result->getCodeCoverage()) {
            $this->coverage->addEarlierBatches($this->result->getCodeCoverage());
        }
    }

    /** This comes after the last hook of every extension, so it isn't reached if one of them exits or throws. */
    public function flush(): void
    {
        foreach ($this->failOn as $option) {
            if ($this->result->{self::ISSUES[$option]}() > 0) {
                return;
            }
        }
        $this->account->sayCleanAtExit();
    }

    private function fail(Test $test, Throwable $t): void
    {
        $this->outcome = 'failed';
        $this->message = $this->message ?: Account::message(TestFailure::exceptionToString($t), Filter::getFilteredStacktrace($t));

        // PHPUnit passes off the failure of a data provider or a class-level hook as a case's. For a hook, it is the suite that reports it.
        $callers = array_column(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS, 4), 'class');
        if ($test instanceof ErrorTestCase || in_array(TestSuite::class, $callers, true)) {
            $this->account->breakFile($this->file);
        }
    }

    public static function id(Test $test): string
    {
        if ($test instanceof TestCase) {
            return get_class($test) . '::' . $test->getName();
        }
        return method_exists($test, 'getName') ? basename($test->getName()) : get_class($test);
    }
}
