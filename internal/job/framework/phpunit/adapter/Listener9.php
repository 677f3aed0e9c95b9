<?php

declare(strict_types=1);

namespace Ptb;

use PHPUnit\Framework\AssertionFailedError;
use PHPUnit\Framework\Test;
use PHPUnit\Framework\TestCase;
use PHPUnit\Framework\TestListener;
use PHPUnit\Framework\TestListenerDefaultImplementation;
use PHPUnit\Framework\TestResult;
use PHPUnit\Framework\TestSuite;
use PHPUnit\Framework\Warning;
use PHPUnit\Runner\AfterLastTestHook;
use Throwable;

/** Passes on what PHPUnit 9 says of each case. */
final class Listener9 implements TestListener, AfterLastTestHook
{
    use TestListenerDefaultImplementation;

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
        $this->account->begin($this->file = $this->files[spl_object_id($test)] ?? $this->file, self::id($test));
    }

    public function addError(Test $test, Throwable $t, float $time): void
    {
        $this->outcome = 'failed';
    }

    public function addFailure(Test $test, AssertionFailedError $e, float $time): void
    {
        $this->outcome = 'failed';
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
        $this->account->end($this->outcome, $this->file, self::id($test));
    }

    public function executeAfterLastTest(): void
    {
        $this->account->finish($this->result && $this->result->shouldStop());
        if ($this->result && $this->result->getCodeCoverage()) {
            $this->coverage->addEarlierBatches($this->result->getCodeCoverage());
        }
    }

    /** This is the name that --filter matches. */
    private static function id(Test $test): string
    {
        if ($test instanceof TestCase) {
            return get_class($test) . '::' . $test->getName();
        }
        return method_exists($test, 'getName') ? basename($test->getName()) : get_class($test);
    }
}
