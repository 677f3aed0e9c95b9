<?php

declare(strict_types=1);

namespace Ptb;

use PHPUnit\Framework\TestCase;
use PHPUnit\Framework\TestSuite;

/** Narrows a loaded suite to the cases that ptb wants run again, and those that they depend on. PHPUnit's own filters apply after it. */
final class Retry
{
    /** @var Account */
    private $account;
    /** @var callable(TestCase): string */
    private $nameOf;

    /** @param callable(TestCase): string $nameOf gives a case the name that it has in events */
    public function __construct(Account $account, callable $nameOf)
    {
        $this->account = $account;
        $this->nameOf = $nameOf;
    }

    public function narrow(TestSuite $suite): void
    {
        $wanted = $byMethod = [];
        foreach (self::cases($suite) as $case) {
            $file = Account::fileOf(get_class($case));
            foreach ($case->provides() as $method) {
                $byMethod[$method->getTarget()][] = $case;
            }
            foreach ($case->requires() as $producer) {
                $this->account->dependsOnOthers(($this->nameOf)($case));
                if (Account::fileOf($producer->getTargetClassName()) !== $file) {
                    $this->account->dependsOnAnotherFile($file);
                }
            }
            if ($this->account->runsWhole($file) || $this->account->wants($file, ($this->nameOf)($case))) {
                $wanted[] = $case;
            }
        }
        if (!$this->account->isNarrowed()) {
            return;
        }

        // A producer is a method, so it runs with all of its data sets.
        $kept = [];
        while ($case = array_pop($wanted)) {
            $kept[spl_object_id($case)] = true;
            foreach ($case->requires() as $producer) {
                array_push($wanted, ...($byMethod[$producer->getTarget()] ?? []));
                unset($byMethod[$producer->getTarget()]);
            }
        }
        self::keep($suite, $kept);
    }

    /** @return iterable<TestCase> */
    private static function cases(TestSuite $suite): iterable
    {
        foreach ($suite->tests() as $test) {
            if ($test instanceof TestSuite) {
                yield from self::cases($test);
            } elseif ($test instanceof TestCase) {
                yield $test;
            }
        }
    }

    /** @param array<int, true> $kept by each case's object id */
    private static function keep(TestSuite $suite, array $kept): void
    {
        $tests = [];
        foreach ($suite->tests() as $test) {
            if ($test instanceof TestSuite) {
                self::keep($test, $kept);
            }
            if (!$test instanceof TestCase || isset($kept[spl_object_id($test)])) {
                $tests[] = $test;
            }
        }
        $suite->setTests($tests);
    }
}
