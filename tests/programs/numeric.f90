! Explicit shapes, assumed shapes and array expressions, as f2py wraps them.
subroutine product(a, b, c, n)
  integer :: n, i, j, k
  real(8) :: a(n, n), b(n, n), c(n, n)
  do j = 1, n
    do k = 1, n
      do i = 1, n
        c(i, j) = c(i, j) + a(i, k) * b(k, j)
      end do
    end do
  end do
end subroutine
subroutine scale_add(n, a, x, y)
  integer :: n, i
  real(8) :: a, x(n), y(n)
  do i = 1, n
    y(i) = y(i) + a * x(i)
  end do
end subroutine
subroutine laplace(u, v, n, m)
  integer :: n, m, i, j
  real :: u(n, m), v(n, m)
  do j = 2, m - 1
    do i = 2, n - 1
      v(i, j) = u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1) - 4 * u(i, j)
    end do
  end do
end subroutine
subroutine sum_of_cube(a, n, total)
  integer :: n, i, j, k
  real(8) :: a(n, n, n), total
  do k = 1, n
    do j = 1, n
      do i = 1, n
        total = total + a(i, j, k)
      end do
    end do
  end do
end subroutine
subroutine blend(a, b, c)
  real(8) :: a(:, :), b(:, :), c(:, :)
  c = 0.25 * a + 0.75 * b
end subroutine
subroutine look_up(table, keys, found, n)
  integer :: n, i, keys(*)
  real :: table(*), found(*)
  do i = 1, n
    found(i) = table(keys(i))
  end do
end subroutine
subroutine flip(a, b, lda, n)
  integer :: lda, n, i, j
  real(8) :: a(lda, *), b(lda, *)
  do j = 1, n
    do i = 1, n
      b(j, i) = a(i, j)
    end do
  end do
end subroutine
subroutine norm(x, length)
  real(8) :: x(:), length
  length = sqrt(sum(x * x))
end subroutine
subroutine outer(x, y, a, n, m)
  integer :: n, m, j
  real(8) :: x(n), y(m), a(n, m)
  do j = 1, m
    a(:, j) = x * y(j)
  end do
end subroutine
subroutine differences(x, d, n)
  integer :: n
  real(8) :: x(n), d(n - 1)
  d = x(2:) - x(:n - 1)
end subroutine
