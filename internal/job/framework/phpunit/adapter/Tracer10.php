<?php

declare(strict_types=1);

namespace Ptb;

use PHPUnit\Event\Code\Test as TestValue;
use PHPUnit\Event\Event;
use PHPUnit\Event\Telemetry\HRTime;
use PHPUnit\Event\Test;
use PHPUnit\Event\TestRunner;
use PHPUnit\Event\TestSuite;
use PHPUnit\Event\Tracer\Tracer;
use PHPUnit\Framework;
use PHPUnit\Runner\CodeCoverage;
use PHPUnit\TestRunner\TestResult\Facade as Result;

/** Passes on what PHPUnit 10 or later says of each case. */
final class Tracer10 implements Tracer
{
    private const OUTCOMES = [
        Test\Passed::class => 'passed',
        Test\Failed::class => 'failed',
        Test\Errored::class => 'failed',
        Test\Skipped::class => 'skipped',
        Test\MarkedIncomplete::class => 'skipped',
    ];

    private const CLASS_FAILURES = [
        Test\BeforeFirstTestMethodErrored::class,
        Test\BeforeFirstTestMethodFailed::class,
        Test\AfterLastTestMethodErrored::class,
        Test\AfterLastTestMethodFailed::class,
    ];

    private ?HRTime $providerBegan = null;

    public function __construct(private readonly Account $account, private readonly Coverage $coverage)
    {
    }

    public function trace(Event $event): void
    {
        if (isset(self::OUTCOMES[$event::class])) {
            $failure = self::OUTCOMES[$event::class] === 'failed' ? $event->throwable() : null;
            $text = $failure ? Account::message($failure->description(), $failure->stackTrace()) : '';
            $this->end(self::OUTCOMES[$event::class], $event->test(), $text);
            if ($event instanceof Test\Skipped || $event instanceof Test\Errored) {
                $message = $event instanceof Test\Skipped ? $event->message() : $event->throwable()->message();
                $this->account->checkSkip(self::id($event->test()), $message);
            }
        } elseif ($event instanceof Test\PreparationStarted) {
            $this->account->begin(self::file($event->test()), self::id($event->test()));
        } elseif ($event instanceof TestSuite\Started && $event->testSuite()->isForTestClass()) {
            $this->account->begin(Account::fileOf($event->testSuite()->className()));
        } elseif ($event instanceof TestSuite\Skipped) {
            foreach ($event->testSuite()->tests() as $test) {
                $this->end('skipped', $test);
            }
        } elseif (in_array($event::class, self::CLASS_FAILURES, true)) {
            $this->account->breakFile(Account::fileOf($event->testClassName()));
        } elseif ($event instanceof Test\DataProviderMethodCalled) {
            $this->providerBegan ??= $event->telemetryInfo()->time();
        } elseif ($event instanceof Test\DataProviderMethodFinished && $this->providerBegan) {
            $took = $event->telemetryInfo()->time()->duration($this->providerBegan);
            $this->account->addTime(Account::fileOf($event->testMethod()->className()), $took->asFloat());
            $this->providerBegan = null;
        } elseif ($event instanceof TestRunner\Started) {
            $this->narrow();
        } elseif ($event instanceof TestRunner\ExecutionFinished) {
            $this->account->finish(Result::shouldStop());
            if (CodeCoverage::instance()->isActive()) {
                $this->coverage->addEarlierBatches(CodeCoverage::instance()->codeCoverage());
            }
        }
    }

    /** No event carries the suite itself, but the runner that sends this one has it as an argument. Without it, files run whole. */
    private function narrow(): void
    {
        $nameOf = static fn (Framework\TestCase $case): string => self::id($case->valueObjectForEvents());
        foreach (array_merge(...array_column(debug_backtrace(), 'args')) as $argument) {
            if ($argument instanceof Framework\TestSuite) {
                (new Retry($this->account, $nameOf))->narrow($argument);
                return;
            }
        }
    }

    /** @param 'passed'|'failed'|'skipped' $outcome */
    private function end(string $outcome, TestValue $test, string $message = ''): void
    {
        $this->account->end($outcome, self::file($test), self::id($test), $message);
    }

    /** A case that a class inherits belongs to that class's file. */
    private static function file(TestValue $test): string
    {
        return $test->isTestMethod() ? Account::fileOf($test->className()) : (string) realpath($test->file());
    }

    private static function id(TestValue $test): string
    {
        return $test->isTestMethod() ? $test->id() : basename($test->file());
    }
}
